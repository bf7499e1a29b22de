"""SQL for rows that each reach one leaf or rule: a flat CASE, and any formulas."""

from collections.abc import Iterator

from hedgerow.core.condition import merged
from hedgerow.export.branches import branches_of
from hedgerow.export.lowered import Part
from hedgerow.export.targets.sql.columns import Columns
from hedgerow.tree import Condition
from hedgerow.tree.linear.formulas import Formula

_Leaf = tuple[int, tuple[Condition, ...]]
"""A leaf or node, and the conditions that lead to it."""


def leaf_case(tree: Part, columns: Columns) -> str:
    """Write a CASE for a row's leaf number, with an arm for each leaf or rule in printed order."""
    *earlier, (last, _) = _leaves(tree, columns)
    arms = _unreadable(columns) + [_arm(columns, premise, leaf) for leaf, premise in earlier]
    return _case([*arms, f"ELSE {last}"]) if arms else str(last)


def rule_case(part: Part, columns: Columns, results: list[str]) -> str:
    """Write a CASE that gives, of ``results``, that of the first rule that a row meets."""
    rules = zip(part.premises[:-1], results, strict=False)
    arms = [_arm(columns, premise, result) for premise, result in rules]
    return _case([*arms, f"ELSE {results[-1]}"], 1) if arms else results[-1]


def whole_row_case(tree: Part, columns: Columns) -> str:
    """Write a CASE for a row's leaf number, which is NULL if the tree shares the row out.

    The CASE is nested like the tree as far as the dialect allows, and flat below that.
    """
    branches = branches_of(tree, columns.inputs)

    def arms(split: int, depth: int) -> list[str]:
        found = []
        pending: list[_Leaf] = [(split, ())]
        while pending:
            node, premise = pending.pop()
            if node < 0:
                if -node <= tree.n_leaves:
                    found.append(_arm(columns, premise, -node))
            elif node != split and depth < columns.dialect.nesting:
                if below := arms(node, depth + 1):
                    found.append(_arm(columns, premise, _case(below, depth)))
            else:
                ways = reversed(branches[node])
                pending += [(way.target, merged(premise, way.whole)) for way in ways if way.whole]
        return found

    return _case(_unreadable(columns) + arms(tree.start, 1))


def _unreadable(columns: Columns) -> list[str]:
    """Write the arm that gives NULL for a row with an unreadable cell, if the query needs one."""
    return [f"WHEN {columns.readable} IS NULL THEN NULL"] if columns.readable else []


def _arm(columns: Columns, premise: tuple[Condition, ...], result: int | str) -> str:
    return f"WHEN {' AND '.join(map(columns.holds, premise)) or '1 = 1'} THEN {result}"


def _case(arms: list[str], depth: int = 0) -> str:
    return ("\n" + "  " * (depth + 1)).join(["CASE", *arms]) + (" END" if depth else "\nEND")


def _leaves(part: Part, columns: Columns) -> Iterator[_Leaf]:
    """Yield the number of each leaf or rule, with the conditions of its arm in a flat CASE.

    A split's last branch needs no condition, as the arms before it have taken all other rows.
    """
    if part.premises:
        yield from enumerate(part.premises, 1)
        return
    branches = branches_of(part, columns.inputs)
    pending: list[_Leaf] = [(part.start, ())]
    while pending:
        node, premise = pending.pop()
        if node < 0:
            yield -node, premise
            continue
        *earlier, last = branches[node]
        pending.append((last.target, premise))
        pending += [(branch.target, merged(premise, branch.condition)) for branch in earlier[::-1]]


def formula_case(tree: Part, columns: Columns, leaf: str) -> str:
    """Write a CASE for a linear tree's prediction. ``leaf`` names the row's leaf number."""
    arms = [
        f"WHEN {number} THEN {_formula(formula, columns)}"
        for number, formula in enumerate(tree.formulas, 1)
    ]
    return "\n  ".join([f"CASE {leaf}", *arms]) + "\nEND"


def _formula(formula: Formula, columns: Columns) -> str:
    dialect, amount = columns.dialect, columns.dialect.amount

    def within(value: str, low: float, high: float) -> str:
        return dialect.least([dialect.greatest([value, amount(low)]), amount(high)])

    parts = [amount(formula.intercept)]
    for position, coefficient, low, high, fill, origin, unit in formula.terms.tolist():
        name = columns.names[columns.inputs[position].name]
        value = within(f"COALESCE({name}, {amount(fill)})", low, high)
        if not low <= fill <= high:
            value = f"CASE WHEN {name} IS NULL THEN {amount(fill)} ELSE {value} END"
        if (origin, unit) != (0, 1):
            value = f"(({value} - {amount(origin)}) / {amount(unit)})"
        parts.append(f"{amount(coefficient)} * {value}")
    effects = dict[int, list[str]]()
    for position, code, effect in formula.effects.tolist():
        category = columns.categories[columns.inputs[position].name][code]
        effects.setdefault(position, []).append(f"WHEN {category} THEN {amount(effect)}")
    parts += [
        f"CASE {columns.names[columns.inputs[position].name]} {' '.join(arms)} ELSE 0 END"
        for position, arms in effects.items()
    ]
    return within("\n    + ".join(parts), formula.low, formula.high)
