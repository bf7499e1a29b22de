"""What tree estimators share, whatever their target."""

from typing import Any, Self, cast

import pyarrow as pa

from hedgerow import edit
from hedgerow.core.fitted import Fitted
from hedgerow.draw import charts
from hedgerow.draw.tables import displayed
from hedgerow.draw.tree import Picture, tree_picture
from hedgerow.estimators.abilities import (
    WithExport,
    WithImportances,
    WithLeafNumbers,
    WithReasons,
    WithRules,
)
from hedgerow.estimators.base import Reason
from hedgerow.explain import explained_rows
from hedgerow.explain.steps import Working
from hedgerow.explain.working import working
from hedgerow.io.atomic import PathLike
from hedgerow.tree import Tree
from hedgerow.tree.sizes import size_table


class TreeEstimator(
    WithRules[Reason],
    WithLeafNumbers[Reason],
    WithReasons[Reason],
    WithImportances[Reason],
    WithExport[Reason],
):
    """The base class of every tree estimator, which can be drawn and can show its working."""

    def _set_fitted(self, fitted: Fitted) -> Self:
        self.tree_ = cast(Tree, fitted.model)
        self.n_leaves_ = self.tree_.n_leaves
        self.depth_ = self.tree_.depth
        return super()._set_fitted(fitted)

    def draw(
        self, path: PathLike | None = None, X: Any = None, row: int = 0, max_leaves: int = 40
    ) -> Picture:
        """Draw the tree.

        Parameters
        ----------
        path : str or path, optional
            Also write the picture there, as ``.svg``, ``.png`` or ``.dot``.
        X : dict or table, optional
            A row whose path through the tree is highlighted.
        row : int, default=0
            Which row of ``X``, if it is a table.
        max_leaves : int, default=40
            The most leaves to draw. The subtrees with the fewest rows are folded into one box each.

        Returns
        -------
        Picture
        """
        fitted = self.to_fitted()
        codes = None if X is None else explained_rows(fitted, X, row)[0].codes
        picture = tree_picture(self.tree_, codes, max_leaves)
        if path is not None:
            picture.save(path)
        return picture

    def working(
        self, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
    ) -> Working:
        """Show each node's candidate splits, and why the winner won, for teaching.

        Parameters
        ----------
        X, y, sample_weight
            What ``fit`` was given, with the rows in any order. ``y`` may be left out if it was
            a column's name.
        max_depth : int, optional
            Show only the splits above this depth.

        Returns
        -------
        Working
        """
        return working(self.to_fitted(), X, y, sample_weight, max_depth)


class SelfSizingTree(TreeEstimator[Reason]):
    """A tree that chooses its own size on inner folds, and can then be edited."""

    def split(
        self,
        node: Any,
        X: Any,
        y: Any,
        column: str | int,
        at: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Make a copy in which a node splits on this column.

        Parameters
        ----------
        node : Node, int or pair of int
            A node, a leaf's number, or the first and last leaves below an inner node. What is
            below an inner node stays if it splits on this column already, and otherwise goes.
        X, y, sample_weight
            The rows from which all the counts and predictions are worked out again, as for ``fit``.
        column : str or int
        at : threshold or list of categories, optional
            By default, the best split of the column.

        Returns
        -------
        estimator

        Raises
        ------
        HedgerowError
            If a branch would be empty, or the edit would break ``min_leaf`` or ``monotone``.
        """
        return self.from_fitted(edit.split(self.to_fitted(), node, X, y, column, at, sample_weight))

    def merge(self, node: Any) -> Self:
        """Make a copy in which all the leaves below a node are merged into one.

        Parameters
        ----------
        node : Node, int or pair of int
            As for ``split``. A leaf stands for its parent.

        Returns
        -------
        estimator
        """
        return self.from_fitted(edit.merge(self.to_fitted(), node))

    def refit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make a copy with the same splits, and with counts and predictions from these rows.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``. Every leaf must get a row.

        Returns
        -------
        estimator
        """
        return self.from_fitted(edit.refit(self.to_fitted(), X, y, sample_weight))

    def size_table(self) -> pa.Table:
        """List the held-out score at each number of leaves that was tried.

        Returns
        -------
        pyarrow.Table
            The held-out scores at each number of ``leaves``, and which was ``chosen``. Classes have
            ``accuracy`` and ``skill``, the share of the log-loss saved. Numbers have ``r2``, which
            under a loss other than squared is the share of the deviance saved.
        """
        return displayed(size_table(self.to_fitted().model))

    def plot_sizes(self, path: PathLike | None = None) -> Any:
        """Plot the held-out score against the number of leaves.

        Parameters
        ----------
        path : str or path, optional
            Also write the figure there, as ``.svg``, ``.png`` or ``.pdf``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return charts.finished(charts.size_chart(self.to_fitted()), path)
