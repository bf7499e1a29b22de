"""Probabilities from points, as expressions that read alike in SQL, Python, C and C#."""

from collections.abc import Callable

from hedgerow.export.lowered import Scale


def probabilities(scale: Scale, total: str, exp: str, number: Callable[[float], str]) -> list[str]:
    """Write each class's probability in terms of a ``total`` of points.

    ``exp`` is the language's name for the exponential function, and ``number`` writes a double.
    """
    operator = "+" if scale.per_point > 0 else "-"
    log_odds = f"{number(scale.at_zero)} {operator} {number(abs(scale.per_point))} * {total}"
    return [
        f"1 / (1 + {exp}(-({log_odds})))"
        if at == scale.positive
        else f"1 / (1 + {exp}({log_odds}))"
        for at in range(2)
    ]
