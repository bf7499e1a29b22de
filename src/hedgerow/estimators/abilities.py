"""The abilities that only some estimators have. Each estimator inherits those that it offers."""

from typing import Any

import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.draw.tables import displayed
from hedgerow.estimators.base import Estimator, Reason
from hedgerow.io.atomic import PathLike
from hedgerow.reasons import reason_columns
from hedgerow.rules import Rules
from hedgerow.rules.table import rule_numbers, rule_table, rules_of


class WithRules(Estimator[Reason]):
    """An estimator that can be read as rules: a list of them, or a tree."""

    @property
    def rules_(self) -> Rules:
        """The rules, in printed order."""
        return rules_of(self.to_fitted().model)

    def rule_table(self, X: Any = None, y: Any = None) -> pa.Table:
        """List each rule with its support and accuracy, on the training rows or on new rows.

        Parameters
        ----------
        X : table, optional
            The rows to measure the rules on, instead of the training rows.
        y : array or str, optional
            Their targets. By default, the column with the target's name.

        Returns
        -------
        pyarrow.Table
            ``support`` is the share of all rows that the rule decides, ``confidence`` the share of
            those that it gets right, and ``lift`` is confidence over that class's usual share.
            With two classes, ``rate`` is the positive class's share of the rule's rows, and
            ``lift`` is that over its usual share.
        """
        return displayed(rule_table(self.to_fitted(), X, y))


class WithLeafNumbers(Estimator[Reason]):
    """An estimator that sends each row to one numbered leaf or rule."""

    def apply(self, X: Any) -> Ints:
        """Give the printed number of the leaf or rule that decides each row.

        Parameters
        ----------
        X : table or dict

        Returns
        -------
        ndarray of shape (n_rows,)
            From 1. A row that ID3 or C4.5 shares out gets the leaf with its largest share.
        """
        fitted = self.to_fitted()
        return rule_numbers(fitted.model, fitted.encode(X))


class WithReasons(Estimator[Reason]):
    """An estimator that ranks the columns that counted against each row."""

    def reasons(self, X: Any, n: int = 4) -> pa.Table:
        """List the columns that raised each row's prediction most, with their conditions.

        What is raised is the probability of the positive class of two, or the predicted number.
        A column that lowered it is never a reason.

        Parameters
        ----------
        X : table or dict
            Columns are matched by name. A dict is one row.
        n : int, default=4
            The most reasons for a row.

        Returns
        -------
        pyarrow.Table
            ``reason_1``, the strongest, to ``reason_n``. They are null where a row has fewer.
        """
        fitted = self.to_fitted()
        columns = reason_columns(fitted, fitted.encode(X), n)
        return displayed(pa.table(columns), has_user_columns=True)


class WithImportances(Estimator[Reason]):
    """An estimator that says how much each column matters to it."""

    @property
    def feature_importances_(self) -> Floats:
        """Each training column's share of the model's total importance."""
        model = self.to_fitted().model
        return model.schema.by_column(model.importances)


class WithExport(Estimator[Reason]):
    """An estimator that can be written as a program in another language."""

    def export(
        self,
        path: PathLike,
        to: str | None = None,
        *,
        table: str = "data",
        dialect: str = "sqlite",
        name: str | None = None,
        verify: Any = None,
        reasons: int | None = None,
    ) -> None:
        """Write the model as a program that gives the same predictions, and any leaves or points.

        Parameters
        ----------
        path : str or path
            The file to write. A native library gets a header beside it.
        to : {"sql", "python", "c", "native", "csharp", "onnx", "pmml"}, optional
            By default, what the file's suffix suggests.
        table, dialect : str
            For SQL: the table to select from, and the kind of database.
        name : str, optional
            The prefix of C names, or the name of the C# class.
        verify : table, optional
            The export is first run on its rows, and is written only if all agree.
        reasons : int, optional
            For SQL and PMML: also return this many of each row's ``reasons``.

        Raises
        ------
        MismatchError
            If a row differs. It names the rows.
        MissingToolError
            If the target cannot be built or run here.
        """
        from hedgerow.export import export

        export(self.to_fitted(), path, to, table, dialect, name, verify, reasons=reasons)
