"""A smooth, well-shrunk additive model of binned features. A scorecard copies it in few steps."""

from hedgerow.scorecard.smooth.fit import SmoothFit, fit_smooth

__all__ = ["SmoothFit", "fit_smooth"]
