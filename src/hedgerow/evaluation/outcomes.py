"""The predictions that are scored, beside the true answers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.io.cells import as_text
from hedgerow.schema import Label, plain_label


class Outcomes(NamedTuple):
    """The scored rows' targets beside the predictions for them."""

    targets: Floats
    """Numbers, or codes of classes with -1 for one that the model never saw."""
    predicted: Ints
    values: Floats
    """Probabilities, or a column of predicted numbers."""
    classes: tuple[Label, ...]
    method: str
    folds: Ints
    rows: Ints
    """Their indices in the user's table."""
    n_table_rows: int
    groups: Ints | None = None
    originals: Ints | None = None
    """If there are copies: for each row, a number that its copies share."""
    weights: Floats | None = None
    """For a numeric target, the rows' sample weights if they have any."""
    are_rates: bool = False
    """Whether the targets are counts, or rates over the exposures in ``weights``."""

    @property
    def shares(self) -> Floats:
        """Each row's share of the weight."""
        weights = np.ones(len(self.targets)) if self.weights is None else self.weights
        return weights / weights.sum()

    def by_prediction(self, n_groups: int) -> tuple[Floats, Floats]:
        """The mean prediction and target in groups of about even weight, by rising prediction.

        Rows with equal predictions stay together, so their order does not matter.
        """
        predicted, shares = self.values[:, 0], self.shares
        levels = np.unique(predicted, return_inverse=True)[1]
        sizes = np.bincount(levels, shares)
        starts = (np.cumsum(sizes) - sizes) * n_groups + 1e-9
        groups = np.unique(starts.astype(np.int64), return_inverse=True)[1][levels]
        parts = shares / np.bincount(groups, shares)[groups]
        means = (np.bincount(groups, parts * each) for each in (predicted, self.targets))
        return next(means).astype(float), next(means).astype(float)

    @property
    def draws(self) -> Ints | None:
        """Rows with the same number are one draw, and not independent evidence."""
        return self.originals if self.groups is None else self.groups

    @property
    def n_copies(self) -> int:
        return 0 if self.originals is None else len(self.originals) - len(np.unique(self.originals))

    @property
    def class_order(self) -> Ints:
        """The class codes in the sorted order in which users see the classes."""
        return np.argsort(np.array(self.classes, object))

    @property
    def present(self) -> list[int]:
        """The codes, in that order, of the classes that some but not all of the rows have."""
        return [
            code
            for code in self.class_order.tolist()
            if 0 < np.count_nonzero(self.targets == code) < len(self.targets)
        ]

    def against_rest(self, code: int) -> tuple[Floats, Floats]:
        """Give each row's probability of a class, and 1 or 0 for whether it has that class."""
        return self.values[:, code], (self.targets == code).astype(float)

    def table(self) -> pa.Table:
        """Lay the predictions out in the rows of the user's table, with nulls for the others."""
        labels = list(map(plain_label, self.classes))
        columns = {
            "prediction": pa.array(labels).take(self.predicted) if labels else self.values[:, 0],
            **{f"p_{as_text(labels[code])}": self.values[:, code] for code in self.class_order},
            "fold": self.folds,
        }
        positions = np.full(self.n_table_rows, -1)
        positions[self.rows] = np.arange(len(self.rows))
        return pa.table(columns).take(pa.array(positions, mask=positions < 0))
