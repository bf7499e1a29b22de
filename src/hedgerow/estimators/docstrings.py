"""The descriptions of the parameters and attributes that many estimators share."""

from inspect import cleandoc

_SHARED = {
    "class_weight, costs, positive, cutoff": """\
class_weight : "balanced" or dict, optional
    How much a row of each class counts. It moves the probabilities, and so the decisions.
costs : dict or array, optional
    What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
    order of ``classes_`` with a row for each true class. The model predicts the class of least
    expected cost, and its probabilities stay true to the data.
positive : label, optional
    Of two classes, the one that rates, curves and cut-offs refer to. By default the rarer.
cutoff : float, optional
    Predict the positive class from this probability up. ``with_cutoff`` sets it without a fit.""",
    "max_columns, max_lines, max_pairs, min_leaf, monotone, special": """\
max_columns, max_lines : int, optional
    The most columns that the card may use, and the most lines that it may print.
max_pairs : int, optional
    The most lines that join two columns. 0 gives a purely additive card.
min_leaf : float, optional
    The least rows in a line, or a share of the rows if below 1. By default 5.
monotone : dict, optional
    ``{column: 1 or -1}``. The prediction, or the probability of the positive class, never falls
    (1), or never rises (-1), as that number, date or ordered category rises.
special : dict, optional
    ``{column: codes}``, such as ``{"months": [-9]}``. Each code gets a line of its own, apart
    from the column's order and from ``monotone``.""",
    "weight_kind, kinds, missing, decimal, date_order, strict, n_jobs": """\
weight_kind : {"auto", "importance", "counts"}, default="auto"
    What sample weights mean. Under ``"importance"`` only their ratios count. Under
    ``"counts"`` each is a number of rows. ``"auto"`` takes counts only for a frequency table.
kinds : dict, optional
    Overrides the kind of a column, by name or position: ``"number"``, ``"date"``,
    ``"time"``, ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter)
    or ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
missing : list or dict, optional
    More values that mean a missing value, such as ``["unknown", -999]``, or for one column
    only, ``{"months": [-7, -9]}``.
decimal : {".", ","}, optional
    The decimal mark, where text such as ``1,250`` reads both ways.
date_order : {"dmy", "mdy", "ymd"}, optional
    The order of dates, where ``01/02/2024`` reads two ways.
strict : bool, default=False
    Refuse a category that training never saw, instead of giving a notice.
n_jobs : int, optional
    The number of threads; by default, all usable cores. It never changes a result.""",
    "weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_": """\
weight_kind_ : {"importance", "counts"} or None
    How the sample weights were taken, if there were any.
codebook_ : Codebook
    How each column was read: its kind, and its range or categories.
n_features_in_ : int
feature_names_in_ : ndarray of str
    Only if the table's columns have names.
scorecard_ : ScoreSummary or None
    A score that the model file keeps. ``hedgerow train`` sets it.""",
}


def with_shared_entries(docstring: str) -> str:
    """Replace each line of a docstring that only lists shared names with their descriptions."""
    return "\n".join(_SHARED.get(line, line) for line in cleandoc(docstring).split("\n"))
