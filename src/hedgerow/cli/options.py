"""The options that several commands share, and what they turn into."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow._runtime.progress import task
from hedgerow.errors import HedgerowError, quote

if TYPE_CHECKING:
    import pyarrow as pa

    from hedgerow.core.fitted import Fitted
    from hedgerow.core.metadata import Metadata
    from hedgerow.io.read import Options

Data = str
"""A file, folder or pattern, or - for standard input."""
SavedModel = Annotated[Path, Parameter(help="A model file, as saved by hedgerow train -o.")]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
RequiredOutput = Annotated[Path, Parameter(name=["--output", "-o"])]
Weight = Annotated[
    str | None,
    Parameter(
        help="A column of sample weights, which say how much each row counts. It is not a feature."
    ),
]
WeightKind = Annotated[
    Literal["importance", "counts"] | None,
    Parameter(
        help="What --weight holds. importance: only the weights' ratios matter. counts: each "
        "weight is a number of rows. By default importance, or counts for a frequency table."
    ),
]
Exposure = Annotated[
    str | None,
    Parameter(
        help="With --loss poisson, gamma or tweedie: a column of exposures, such as the years that "
        "each row was at risk. The model then predicts a rate per unit of exposure."
    ),
]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON instead of text.")]


@Parameter(name="*", group="Reading the table")
@dataclass(kw_only=True)
class ReadingOptions:
    encoding: str | None = None
    """The file's text encoding. UTF-8, UTF-16 and cp1252 are detected."""
    delimiter: str | None = None
    """The character between cells, or the word tab, space or whitespace. Usually detected."""
    sheet: str | None = None
    """The sheet to read from an Excel workbook."""
    header_row: int | None = None
    """The line that holds the column names, counting from 1. Give 0 if there is none."""
    skip_row: list[int] = field(default_factory=list)
    """A data row to leave out, such as one of units or totals, counting from 1. Repeatable."""
    missing: Annotated[list[str], Parameter(allow_leading_hyphen=True)] = field(
        default_factory=list
    )
    """A value that means missing: VALUE for every column, or COLUMN=VALUE for one. With
    COLUMN=unreadable, any cell that is not a valid number or date is missing. Repeatable."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is needed if numbers such as 1,250 could be read either way."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year. It is needed for ambiguous dates such as 01/02/2024."""
    jobs: int | None = None
    """The number of threads. By default, all usable cores."""

    def layout(self) -> "Options":
        from hedgerow.io.read import Options

        skip_rows = tuple(self.skip_row)
        return Options(self.encoding, self.delimiter, self.sheet, self.header_row, skip_rows)

    def chunks(self, data: str, whole: bool = False) -> Iterator["pa.Table"]:
        from hedgerow.io.read import read_files

        with task("Rows read", None) as advance:
            for chunk in read_files(data, replace(self.layout(), whole=whole)):
                yield chunk
                advance(len(chunk))

    def table(self, data: str) -> "pa.Table":
        import pyarrow as pa

        return pa.concat_tables(self.chunks(data, whole=True))

    def _markers(self) -> dict[str | None, list[str]]:
        """Parse --missing into each column's markers. The key None holds those for every column.

        The text before an = names a column only if it has a letter or digit, so <=0 is a value.
        """
        markers: dict[str | None, list[str]] = {}
        for text in self.missing:
            name, sign, value = text.partition("=")
            if sign and any(map(str.isalnum, name)):
                markers.setdefault(name, []).append(value)
            else:
                markers.setdefault(None, []).append(text)
        return markers

    def parameters(self) -> dict[str, Any]:
        given = {
            "missing": _missing_option(self._markers()),
            "decimal": self.decimal,
            "date_order": self.date_order,
            "n_jobs": self.jobs,
        }
        return {name: value for name, value in given.items() if value not in (None, [])}

    def load(self, path: Path) -> "Fitted":
        """Load a model, adding these reading options to its own markers of missing values."""
        from hedgerow.codebook.markers import Markers
        from hedgerow.dispatch import load

        fitted = load(path)
        added = Markers.from_option(self._markers())
        names = [column.name for column in fitted.schema.columns]
        if fitted.target.name not in names:
            names.append(fitted.target.name)
        added.check_columns(names)
        saved = fitted.learner.hints.given_markers
        markers: dict[str | None, list[str]] = {None: sorted(saved.shared | added.shared)}
        for name in names:
            if own := saved.own(name) | added.own(name):
                markers[name] = sorted(own)
        return fitted.with_settings(
            missing=_missing_option(markers),
            decimal=self.decimal,
            date_order=self.date_order,
            n_jobs=self.jobs,
        )


def _missing_option(markers: dict[str | None, list[str]]) -> Any:
    """Convert markers to the ``missing`` parameter: a list, or a dict if any are for one column."""
    return markers if markers.keys() - {None} else markers.get(None) or None


@Parameter(name="*", group="Columns and classes")
@dataclass(kw_only=True)
class ColumnOptions:
    kind: list[str] = field(default_factory=list)
    """Set a column's kind: COLUMN=number, date, time, duration, category, exact or ignore.
    Repeatable."""
    ignore: list[str] = field(default_factory=list)
    """A column to leave out. Repeatable."""
    class_weight: list[str] = field(default_factory=list)
    """Weight a class's rows with CLASS=WEIGHT, or all classes equally with balanced. Repeatable."""
    cost: list[str] = field(default_factory=list)
    """The cost of one kind of error, as TRUE:PREDICTED=COST. Others cost 1. Repeatable."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The positive one of two classes, which rates and curves refer to. By default the rarer."""

    def parameters(self) -> dict[str, Any]:
        kinds = dict(pair(text, "--kind") for text in self.kind)
        kinds |= dict.fromkeys(self.ignore, "ignore")
        balanced = self.class_weight == ["balanced"]
        class_weight = "balanced" if balanced else amounts(self.class_weight, "--class-weight")
        costs = {}
        for classes, cost in amounts(self.cost, "--cost").items():
            if classes.count(":") != 1:
                raise HedgerowError(
                    f"--cost takes TRUE:PREDICTED=COST, with one colon, not {quote(classes)}."
                )
            costs[tuple(classes.split(":"))] = cost
        given = {
            "kinds": kinds,
            "class_weight": class_weight,
            "costs": costs,
            "positive": self.positive,
        }
        return {name: value for name, value in given.items() if value}


@Parameter(name="*", group="Cross-validation")
@dataclass(kw_only=True)
class FoldOptions:
    folds: int | None = None
    """The number of folds. By default 10, or 5 for a table of 20,000 rows or more."""
    group: str | None = None
    """A column, such as a customer ID, whose rows are held out together, in scoring and in
    tuning. It is not a feature."""
    time: str | None = None
    """A column of dates or numbers. Later rows are then predicted only from earlier ones, in
    scoring and in tuning."""
    seed: int = 0
    """The random seed for shuffling rows into folds."""

    def n_folds(self, n_rows: int) -> int:
        if (self.folds is not None and self.folds < 2) or self.seed < 0:
            raise HedgerowError("--folds must be at least 2, and --seed at least 0.")
        return self.folds or (10 if n_rows < 20_000 else 5)


def metadata_of(
    table: "pa.Table", target: str, weight: str | None, exposure: str | None, folds: FoldOptions
) -> "Metadata":
    """Name the weight, exposure, group and time columns. Refuse a column with two roles."""
    from hedgerow.codebook import as_frame
    from hedgerow.core.metadata import Metadata

    frame = as_frame(table)
    roles: dict[int, str] = {}
    named = {"target": target, "weight": weight, "exposure": exposure}
    for role, name in named.items():
        if name is None or (weight is None and exposure is None):
            continue
        (position,) = frame.find([name], f"{role} column")
        if position in roles:
            raise HedgerowError(f"The {roles[position]} cannot also be the --{role}.")
        roles[position] = f"{role} {quote(name)}"
    return Metadata(weight, exposure, folds.group, folds.time)


def pair(text: str, option: str) -> tuple[str, str]:
    name, sign, value = text.rpartition("=")
    if not sign:
        raise HedgerowError(f"{option} takes NAME=VALUE, not {quote(text)}.")
    return name, value


def amounts(texts: list[str], option: str) -> dict[str, float]:
    pairs = [pair(text, option) for text in texts]
    try:
        return {name: float(value) for name, value in pairs}
    except ValueError:
        raise HedgerowError(
            f"{option} takes a number after the =, as it has not in {quote(texts)}."
        ) from None


def check_output(
    output: Path | None, *inputs: str | Path | None, may_be_folder: bool = False
) -> None:
    """Refuse an output path that would overwrite an input, or whose folder does not exist."""
    if output is None:
        return
    if (output.is_dir() and not may_be_folder) or not output.absolute().parent.is_dir():
        raise HedgerowError(f"Cannot write {output}: it is a folder, or its folder does not exist.")
    from hedgerow.io.read.files import files_of

    names = [str(source) for source in inputs if source]
    for name in names:
        if Path(name).is_dir() and output.resolve().is_relative_to(Path(name).resolve()):
            raise HedgerowError(
                f"The output {output} is inside the input {name}. Choose another place."
            )
    files = (file for name in names for file in ([name] if Path(name).is_dir() else files_of(name)))
    for source in files if output.is_file() else ():
        try:
            found = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        except (OSError, ValueError):
            continue
        if os.path.samestat(found, output.stat()):
            raise HedgerowError(
                f"The output {output} is also an input, and would be overwritten. "
                "Choose another name."
            )
