"""Bringing the header of an earlier format up to the current one."""

from typing import Any

from hedgerow.store.checks import field, items


def from_format_1(header: dict[str, Any]) -> None:
    """Upgrade a format 1 header in place, deriving format 2's typed fields from its notes."""
    header.update(row_sketch=[], cutoff=None)
    details = field(header, "model", dict)
    details.update(row_weight=1.0, n_copies=0, from_counts=True)
    if header.get("kind") == "tree":
        details.update(smoothing=0.0, rising=[], falling=[], constrained=[], edits=[])
    details["routing"] = "share" if details.get("unseen_as_gap") else "stop"
    schema = field(header, "schema", dict)
    schema.update(stored_numbers=True, is_weighted=False, weight_column=None)
    target = field(schema, "target", dict)
    target["declared"] = field(target, "n_declared", int) > len(field(target, "classes", list))
    target.update(positive=None, exact=False, never_negative=False)
    for column in items(schema, "columns", dict):
        notes = items(column, "notes", str)
        converted = any(note.startswith("read as ") for note in notes)
        column.update(
            declared=False,
            ordered=False,
            identifier=notes == ("an identifier",),
            converted=converted,
        )
        if column.get("style") == "." and not converted:  # plain decimals say nothing of 1,250
            column["style"] = None


def from_format_2(header: dict[str, Any]) -> None:
    """Upgrade a format 2 header in place, with values that change no prediction or interval."""
    field(header, "schema", dict).update(
        weight_kind=None,
        has_exposure=False,
        held_out_by=None,
        exposure_column=None,
        group_column=None,
        time_column=None,
    )
    for column in items(header["schema"], "columns", dict):
        notes = items(column, "notes", str)
        column["may_leak"] = any(note.startswith("alone all but gives") for note in notes)
    details = field(header, "model", dict)
    details.update(n_errors=None, spread=[], fits_spread=False)
    if header.get("estimator") == "KNNRegressor":
        field(header, "parameters", dict)["adjust"] = False
    if header.get("kind") in ("regression_tree", "linear_tree"):
        details["loss"] = "poisson" if field(details, "is_poisson", bool) else "squared"
