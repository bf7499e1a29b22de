"""Choosing the settings that the user left to "auto", by leave-one-out.

``choose`` leads. ``relevance`` proposes feature weights, and ``candidates`` scores each distance.
``adjusting`` scores adjusted neighbours, and ``significance`` says whether a gain is clear enough
to leave the plain settings.
"""

from hedgerow.neighbors.tuning.choose import UserSettings, choose

__all__ = ["UserSettings", "choose"]
