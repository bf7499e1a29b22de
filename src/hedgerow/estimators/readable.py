"""What trees and rule lists share: a table of rules, and exports."""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Tally, as_frame
from hedgerow.errors import notify, quote_some
from hedgerow.estimators.base import Classifier
from hedgerow.io.atomic import PathLike
from hedgerow.rules import Rules


class WithRules(Classifier):
    """A classifier that can be read as rules: a list of them, or a tree."""

    @property
    def rules_(self) -> Rules:
        raise NotImplementedError

    @property
    def feature_importances_(self) -> Floats:
        return self._by_column(self._fitted.importances)

    def _rules_taken(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        """A row, a rule that decides it, and for what share of the row."""
        raise NotImplementedError

    def rule_table(self, X: Any = None, y: Any = None) -> pa.Table:
        """Each rule with its rows, support, confidence and lift, in training or on new rows.

        Support is the share of all rows that the rule decides, confidence the share of those that
        it gets right, and lift is confidence over the share of that class among all rows.
        """
        if X is None:
            return self.rules_.table()
        values, labels, _ = self._labelled(X, self._fitted.schema.target.name if y is None else y)
        rows, rules, parts = self._rules_taken(values)
        width = len(self.classes_) + 1  # the last is for classes that training never saw
        codes = labels.astype(np.int64) % width
        counts = np.bincount(rules * width + codes[rows], parts, len(self.rules_) * width)
        return self.rules_.table(
            counts.reshape(-1, width).astype(float),
            np.bincount(codes, minlength=width).astype(float),
        )

    def export(
        self,
        path: PathLike,
        to: str | None = None,
        *,
        table: str = "data",
        dialect: str = "sqlite",
        name: str | None = None,
        verify: Any = None,
    ) -> None:
        """Write the model as a program that gives the same labels and probabilities.

        Parameters
        ----------
        path
            The file to write. A native library gets a header beside it.
        to
            ``"sql"``, ``"python"``, ``"c"``, ``"native"``, ``"csharp"`` or ``"onnx"``. By
            default, what the file's suffix suggests.
        table, dialect
            For SQL: the table to select from, and the kind of database.
        name
            The prefix of C names, or the name of the C# class.
        verify
            A table. The export is first run on its rows, and is written only if all agree.

        Raises
        ------
        MismatchError
            If a row differs. It names the rows.
        MissingToolError
            If the target cannot be built or run here.
        """
        from hedgerow.export import Export

        export = Export.of(self._fitted, self._hints(), path, to, name, table, dialect)
        tally, columns = Tally(), [item.column for item in export.model.inputs]
        if verify is not None:
            frame = as_frame(verify, one_row=True)
            values = self._encode(frame, tally)
            tally.announce()
            winners, answers = self._answer(values, True)
            rows = self._encoder.raw_rows(
                frame, values, [item.name for item in export.model.inputs]
            )
            export.verify(rows, (np.argsort(self._sorted)[winners], answers[:, self._sorted]))
        export.write(path)
        respelled = [
            column.name for column in columns if column.converted or column.name in tally.converted
        ]
        if respelled:
            notify(
                f"The export cannot read {quote_some(respelled)} as spelled in your table. Convert "
                "them first: to plain numbers (12 for 12% if the model prints 12) "
                "and to typed dates, times and durations."
            )
