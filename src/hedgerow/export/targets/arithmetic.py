"""The link and the decision as expressions, which read alike in SQL, Python, C and C#."""

from collections.abc import Callable

from hedgerow.core.losses import LOG, LOGIT
from hedgerow.export.lowered import Decision, Lowered


def inverse_link(model: Lowered, total: str, exp: str) -> list[str]:
    """Write the predicted number, or each class's probability, in terms of a sum's ``total``.

    ``exp`` is the language's name for the exponential function.
    """
    if model.link.name == LOGIT.name:
        signs = ["-" if position == model.decision.positive else "" for position in range(2)]
        return [f"1 / (1 + {exp}({sign}{total}))" for sign in signs]
    return [f"{exp}({total})" if model.link.name == LOG.name else total]


def expected_payoffs(
    decision: Decision, probabilities: list[str], number: Callable[[float], str]
) -> list[str]:
    """Write each class's expected payoff. The list is empty if the decision has no payoffs."""
    return [
        " + ".join(map("{} * {}".format, probabilities, map(number, payoffs)))
        for payoffs in decision.payoffs.T.tolist()
    ]
