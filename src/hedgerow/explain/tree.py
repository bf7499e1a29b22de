"""The explanation of a classification tree's prediction: the paths that the row takes."""

import math
from dataclasses import dataclass

from hedgerow.core.condition import merged
from hedgerow.errors import count
from hedgerow.explain.base import Check, Explanation, Row, checks_text, explain_row
from hedgerow.explain.changes import Counterfactual, fewest_changes
from hedgerow.explain.layout import Line
from hedgerow.schema import Value, printable
from hedgerow.tree import Condition, Node, Tree

_SHOWN_PATHS = 6
"""The most paths that are printed, so that an explanation fits on a screen."""


@dataclass(frozen=True)
class Path:
    node: int
    leaf: int | None
    """The leaf's number, or None if the path ends at an inner node."""
    share: float
    """How much of the row ends here: less than 1 where a missing value spread it."""
    conditions: tuple[Check, ...]
    stopped_at: Check | None
    """A split that has no branch for the row's category, if the path ends there."""
    output: Value
    counts: dict[Value, float]
    probabilities: dict[Value, float]
    figures: str
    """The counts in words."""


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeExplanation(Explanation):
    """A row's paths through a tree, beside the fields of every ``Explanation``.

    Attributes
    ----------
    paths : tuple of Path
        Each with its ``share`` of the row, ``conditions``, ``output``, ``counts`` and
        ``probabilities``. The largest share is first, and the prediction is their weighted mean.
    counterfactual : Counterfactual or None
        The fewest ``changes`` that would change the prediction. None if none can.
    """

    paths: tuple[Path, ...]
    counterfactual: Counterfactual | None

    def _reasons(self) -> list[Line]:
        several = len(self.paths) > 1
        lines: list[Line] = []
        if several:
            lines.append(
                f"A value that a split cannot use spreads this row over {len(self.paths):,} leaves."
            )
        for path in self.paths[:_SHOWN_PATHS]:
            heading = f"{path.share:.1%} of it says {printable(path.output)}, where"
            lines.append(heading if several else "Because")
            lines += checks_text(path.conditions, "  ") or ["  no split comes before this answer"]
            if stop := path.stopped_at:
                lines.append(
                    f"  the next split, on {printable(stop.column)}, "
                    f"has no branch for {stop.value_text}"
                )
            place = f"in leaf {path.leaf}" if path.leaf else "here"
            lines.append(f"  Training rows {place}: {path.figures}")
        if rest := self.paths[_SHOWN_PATHS:]:
            share = sum(path.share for path in rest)
            lines.append(f"{share:.1%} goes to {count(len(rest), 'more leaf', 'more leaves')}.")
        lines.append(str(self.counterfactual or "No change to this row would change the answer."))
        return lines


@explain_row.register
def _explain(tree: Tree, row: Row, n_jobs: int | None) -> TreeExplanation:
    _, nodes, shares = tree.destinations(row.codes[:, None])
    paths = [
        _path(tree.node(node), share, row)
        for node, share in zip(nodes.tolist(), shares.tolist(), strict=True)
    ]
    paths.sort(key=lambda path: -path.share)
    return TreeExplanation(
        **row.common_fields(), paths=tuple(paths), counterfactual=fewest_changes(tree, row)
    )


def path_to(end: Node) -> list[Node]:
    """List the nodes from the root down to this one."""
    path = [end]
    while parent := path[-1].parent:
        path.append(parent)
    return path[::-1]


def path_checks(end: Node, row: Row) -> tuple[Check, ...]:
    """Pair the conditions that lead to a node, merged by column, with a row's values."""
    conditions: tuple[Condition, ...] = ()
    for node in path_to(end):
        conditions = merged(conditions, node.condition)
    return tuple(Check.of(condition, row) for condition in conditions)


def _path(end: Node, share: float, row: Row) -> Path:
    stop = None
    if end.column is not None:
        column = row.schema.features[row.schema.feature_index[end.column]]
        assert not math.isnan(row.code(column))
        stop = Check(column.name, "no branch", row.value(column), row.text(column))
    return Path(
        end.index,
        end.number,
        share,
        path_checks(end, row),
        stop,
        end.output,
        end.counts,
        end.probabilities,
        end.figures(),
    )
