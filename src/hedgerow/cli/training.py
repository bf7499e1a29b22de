"""The commands that fit models: ``train``, ``compare`` and ``stability``."""

from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow.cli.cluster import ClusterOptions
from hedgerow.cli.options import (
    AsJson,
    ColumnOptions,
    Data,
    Exposure,
    FoldOptions,
    Output,
    ReadingOptions,
    SavedModel,
    Weight,
    WeightKind,
    amounts,
    check_output,
    metadata_of,
    pair,
)
from hedgerow.cli.showing import described, model_text
from hedgerow.cli.terminal import json_text, say
from hedgerow.errors import HedgerowError, count, quietly, quote

if TYPE_CHECKING:
    import pyarrow as pa

    from hedgerow.core.learner import Learner
    from hedgerow.schema import Target

ModelName = Literal[
    "tree", "scorecard", "c45", "id3", "rules", "knn", "knn-regressor", "linear-tree"
]

_CLASSIFIERS = {
    "tree": "TreeClassifier",
    "scorecard": "ScorecardClassifier",
    "c45": "C45Classifier",
    "id3": "ID3Classifier",
    "rules": "RuleClassifier",
    "knn": "KNNClassifier",
}
_REGRESSORS = {
    "tree": "TreeRegressor",
    "scorecard": "ScorecardRegressor",
    "linear-tree": "LinearTreeRegressor",
    "knn": "KNNRegressor",
}
_FOR_CLASSES = {"class_weight", "costs", "positive", "points_to_double", "anchor"}
_FLAGS = {
    "prune": "no-prune",
    "tune": "no-tune",
    "costs": "cost",
    "feature_weights": "feature-weight",
}
_LINES_AFTER_TRAINING = 200


@Parameter(name="*", group="Settings of the models")
@dataclass(kw_only=True)
class ModelOptions:
    max_leaves: int | None = None
    """For tree and linear-tree: the most leaves. By default cross-validation chooses."""
    max_depth: int | None = None
    """For any tree: the most splits on a path from the root to a leaf."""
    min_leaf: float | None = None
    """For tree, scorecard, linear-tree and rules: the fewest rows in a leaf or line, or their
    share if below 1."""
    monotone: list[str] = field(default_factory=list)
    """For tree and scorecard: COLUMN=up or COLUMN=down, the only way that the prediction may move
    as the column rises. Repeatable."""
    loss: str | None = None
    """For tree and scorecard, with a numeric target: squared (the default), poisson for counts,
    gamma for skewed amounts above 0, tweedie for those that are often 0, or a Tweedie power between
    1 and 2."""
    max_columns: int | None = None
    """For scorecard: the most columns. By default the card chooses its own size."""
    max_lines: int | None = None
    """For scorecard: the most printed lines."""
    max_pairs: int | None = None
    """For scorecard: the most lines that join two columns. 0 gives a purely additive card."""
    special: list[str] = field(default_factory=list)
    """For scorecard: COLUMN=VALUE, a code such as -9 that gets a line of its own, apart from the
    column's order. Repeatable."""
    points_to_double: float | None = None
    """For scorecard with classes: the points that double the odds, by default 20. If negative,
    they halve them."""
    anchor: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """For scorecard with classes: POINTS=PROBABILITY, such as 600=0.02, a total and the
    probability that it is to stand for."""
    max_terms: int | None = None
    """For linear-tree: the most columns in a leaf's formula."""
    confidence: float | None = None
    """For c45: the pruning confidence, by default 0.25. Lower values prune more."""
    min_cases: float | None = None
    """For c45: the fewest rows in at least two branches of a split, by default 2."""
    no_prune: bool = False
    """For c45: do not prune."""
    criterion: Literal["gain", "gain_ratio"] | None = None
    """For id3: the measure that chooses each split, by default gain."""
    max_rules: int | None = None
    """For rules: the most rules."""
    k: Annotated[int | None, Parameter(name=["--k", "-k"])] = None
    """For knn: the number of neighbours. This and the next four options are tuned if not given."""
    p: Annotated[float | None, Parameter(name=["--p", "-p"])] = None
    """For knn: the power of the distance. 1 is Manhattan, 2 is Euclidean, and inf is allowed."""
    weights: Literal["uniform", "distance"] | None = None
    """For knn: whether neighbours count equally (uniform), or nearer ones more (distance)."""
    scale: Literal["standard", "range", "robust-standard", "robust-range", "none"] | None = None
    """For knn: how numeric columns are scaled."""
    feature_weight: list[str] = field(default_factory=list)
    """For knn: COLUMN=WEIGHT in the distance, or none to weight all equally. Repeatable."""
    metric: Literal["minkowski", "cosine"] | None = None
    """For knn: the distance, by default minkowski. cosine compares the rows' directions."""
    no_tune: bool = False
    """For knn: tune nothing. The defaults are then k of 5, p of 2, no scaling and equal votes."""
    adjust: Annotated[bool | None, Parameter(negative="--no-adjust")] = None
    """For knn on numbers: adjust each neighbour for its differences. By default, if that helps."""

    def parameters(self) -> dict[str, Any]:
        given = asdict(self)
        given["prune"] = False if given.pop("no_prune") else None
        given["tune"] = False if given.pop("no_tune") else None
        ways = dict(pair(text, "--monotone") for text in self.monotone)
        if not {*ways.values()} <= {"up", "down"}:
            raise HedgerowError("--monotone takes COLUMN=up or COLUMN=down.")
        given["monotone"] = {name: 1 if way == "up" else -1 for name, way in ways.items()} or None
        with suppress(ValueError):  # a loss is a name unless it is a number
            given["loss"] = self.loss and float(self.loss)
        special: dict[str, list[str]] = {}
        for name, code in (pair(text, "--special") for text in self.special):
            special.setdefault(name, []).append(code)
        given["special"] = special or None
        given["anchor"] = None if self.anchor is None else _anchor(self.anchor)
        weights = given.pop("feature_weight")
        given["feature_weights"] = (
            "none" if weights == ["none"] else amounts(weights, "--feature-weight") or None
        )
        return {name: value for name, value in given.items() if value is not None}


def _anchor(text: str) -> tuple[float, float]:
    points, _, probability = text.partition("=")
    try:
        return float(points), float(probability)
    except ValueError:
        raise HedgerowError(
            f"--anchor takes POINTS=PROBABILITY, as in 600=0.02, not {quote(text)}."
        ) from None


def _learner(name: str, for_numbers: bool, parameters: dict[str, Any]) -> "Learner":
    from hedgerow.store import LEARNERS

    names = _CLASSIFIERS | _REGRESSORS if for_numbers else _REGRESSORS | _CLASSIFIERS
    learner = LEARNERS[(names | {"knn-regressor": "KNNRegressor"})[name]]
    for parameter in sorted(parameters.keys() - learner.parameter_names()):
        flag = _FLAGS.get(parameter, parameter.replace("_", "-"))
        if parameter == "adjust" and not parameters[parameter]:
            flag = "no-adjust"
        case = " for numbers" if for_numbers else ""
        raise HedgerowError(f"--{flag} does not apply to --model {name}{case}.")
    return learner(**parameters)


def _is_numeric(table: "pa.Table", target: str, parameters: dict[str, Any]) -> bool:
    """Whether to fit a regressor. An option only for classes, or --loss, overrides the target."""
    from hedgerow.codebook import as_frame
    from hedgerow.codebook.target import holds_numbers
    from hedgerow.core.learner import Learner

    if "loss" in parameters or _FOR_CLASSES & parameters.keys():
        return "loss" in parameters
    reading = {name: parameters[name] for name in Learner.parameter_names() if name in parameters}
    return holds_numbers(as_frame(table), target, Learner(**reading).hints)


def _may_be_counts(target: "Target", parameters: dict[str, Any]) -> bool:
    """Whether a target that was inferred to hold classes could equally hold counts."""
    if _FOR_CLASSES & parameters.keys() or target.name in parameters.get("kinds", ()):
        return False
    return len(target.classes) > 2 and all(
        isinstance(label, int | float) and label >= 0 and label % 1 == 0 for label in target.classes
    )


def train(
    data: Data,
    /,
    *,
    target: Annotated[str, Parameter(name=["--target", "-t"])],
    model: Annotated[ModelName, Parameter(name=["--model", "-m"], show_default=True)] = "tree",
    output: Output = None,
    weight: Weight = None,
    weight_kind: WeightKind = None,
    exposure: Exposure = None,
    no_score: bool = False,
    as_json: AsJson = False,
    settings: ModelOptions | None = None,
    columns: ColumnOptions | None = None,
    folds: FoldOptions | None = None,
    reading: ReadingOptions | None = None,
    cluster: ClusterOptions | None = None,
) -> None:
    """Train a model, and print its columns, the model and a cross-validated score.

    Parameters
    ----------
    data
        A CSV, TSV, Parquet, ARFF, JSON Lines, Excel, SPSS, SAS or Stata file; a folder or pattern
        of them; or - for standard input.
    target
        The column to predict.
    model
        The kind of model. tree, scorecard and knn predict classes or numbers, whichever the target
        holds.
    output
        Where to save the model.
    no_score
        Skip the cross-validation.
    """
    from hedgerow import dispatch, store
    from hedgerow.cli.exercises import compiling_for
    from hedgerow.codebook import Codebook
    from hedgerow.evaluation import cross_validate
    from hedgerow.schema import printable

    settings = settings or ModelOptions()
    columns = columns or ColumnOptions()
    folds = folds or FoldOptions()
    reading = reading or ReadingOptions()
    check_output(output, data, may_be_folder=bool(cluster) and model.startswith("knn"))
    if cluster and folds != FoldOptions():
        raise HedgerowError("--folds, --group, --time and --seed are not supported on a cluster.")
    parameters = settings.parameters() | columns.parameters() | reading.parameters()
    if weight_kind:
        parameters["weight_kind"] = weight_kind
    if exposure and parameters.get("loss", "squared") == "squared":
        raise HedgerowError("--exposure needs --loss poisson, gamma or tweedie.")
    result = None
    with ExitStack() as stack:
        table: Any = (
            stack.enter_context(cluster.reading(data, reading)) if cluster else reading.table(data)
        )
        # On a cluster the first chunk decides whether the target holds classes or numbers.
        rows = next(reading.chunks(data)) if cluster else table
        n_folds = folds.n_folds(len(rows))
        metadata = metadata_of(rows, target, weight, exposure, folds)
        for_numbers = model in _REGRESSORS and _is_numeric(rows, target, parameters)
        learner = _learner(model, for_numbers, parameters)
        if for_numbers and model in _CLASSIFIERS:
            say(
                f"note: The target holds numbers, so this is a regression ({learner.name}). "
                f"For classes, add --kind {printable(target)}=category."
            )
        if not cluster:
            stack.enter_context(compiling_for([learner], table, target))
        fitted = dispatch.fit(learner, table, target, metadata)
        if _may_be_counts(fitted.target, parameters):
            say(
                "note: The target holds a few whole numbers, which are taken as classes. "
                "If they are counts, such as of claims, add --loss poisson."
            )
        if cluster and not no_score:
            say(
                "note: There is no cross-validation on a cluster. "
                "Score the model on held-out rows with hedgerow evaluate."
            )
        elif not no_score and fitted.schema.n_rows > 1:
            with quietly():
                result = cross_validate(learner, table, target, metadata, n_folds, folds.seed)
            fitted = replace(fitted, scorecard=result.scorecard())
        if output:
            store.save(fitted, output)
    if as_json:
        print(json_text(described(fitted) | {"score": result and result.to_dict()}))
    else:
        print(
            f"Trained on {count(fitted.schema.n_rows, 'row')}.\n\n{Codebook(fitted.schema)}\n\n"
            f"{model_text(fitted, _LINES_AFTER_TRAINING)}"
        )
        if fitted.scorecard:
            print(f"\n{fitted.scorecard.summary()}")
    if output:
        say(f"Saved the model to {output}.")
    else:
        say("The model was not saved. To keep it, add -o FILE.")


def compare(
    data: Data,
    /,
    *,
    target: Annotated[str, Parameter(name=["--target", "-t"])],
    loss: str | None = None,
    weight: Weight = None,
    weight_kind: WeightKind = None,
    exposure: Exposure = None,
    as_json: AsJson = False,
    columns: ColumnOptions | None = None,
    folds: FoldOptions | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Compare every kind of model, and boosted trees, on the same folds.

    Boosted trees cannot be read, so their score shows what a readable model costs. A scorecard is
    included for two classes and for numbers.

    Parameters
    ----------
    data
        The table, or - for standard input.
    target
        The column to predict. If it holds numbers, the regressors are compared.
    loss
        For a numeric target: a loss, as for train. Only the models that take it are compared.
    """
    from threadpoolctl import threadpool_limits

    from hedgerow._runtime.threads import thread_count
    from hedgerow.cli.exercises import compiling_for
    from hedgerow.core.metadata import read_training
    from hedgerow.validation.challengers import boosting_for
    from hedgerow.validation.comparison import compare_models

    reading = reading or ReadingOptions()
    table = reading.table(data)
    parameters = (columns or ColumnOptions()).parameters() | reading.parameters()
    if weight_kind:
        parameters["weight_kind"] = weight_kind
    folds = folds or FoldOptions()
    n_folds = folds.n_folds(len(table))
    metadata = metadata_of(table, target, weight, exposure, folds)
    for_numbers = loss is not None or _is_numeric(table, target, parameters)
    names = list(_REGRESSORS if for_numbers else _CLASSIFIERS)
    if loss not in (None, "squared"):
        parameters |= ModelOptions(loss=loss).parameters()
        names = [name for name in names if _takes_loss(name)]
    learners = {name: _learner(name, for_numbers, parameters) for name in names}
    if not for_numbers:
        with quietly():
            if len(read_training(learners["tree"], table, target, metadata).schema.classes) != 2:
                del learners["scorecard"]
    models = learners | {"boosting": boosting_for(learners["tree"])}
    # Boosting's threads wait for each other by spinning, which is 20 times slower on a busy
    # machine. So it gets more than one only if --jobs asks.
    n_threads = thread_count(reading.jobs or 1)
    with (
        compiling_for(list(learners.values()), table, target),
        threadpool_limits(n_threads, "openmp"),
    ):
        result = compare_models(
            models, table, target, metadata, n_folds, folds.seed, shares_costs=True
        )
    print(json_text(result.to_dict()) if as_json else result)


def _takes_loss(name: str) -> bool:
    from hedgerow.store import LEARNERS

    return "loss" in LEARNERS[_REGRESSORS[name]].parameter_names()


def stability(
    model: SavedModel,
    data: Data,
    /,
    *,
    target: str | None = None,
    refits: int = 20,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
    weight: Weight = None,
    exposure: Exposure = None,
    as_json: AsJson = False,
    reading: ReadingOptions | None = None,
) -> None:
    """Fit a saved model again on random halves of its rows, and say how much of it recurs.

    Parameters
    ----------
    data
        The training table, or - for standard input.
    target
        The target column, if its name differs from that in training.
    refits
        The number of refits, by default 20.
    group
        A column whose groups are never divided between the halves. By default, that of training.
    time
        A column of dates or numbers by which each refit tunes itself. By default, that of training.
    seed
        The random seed for choosing the halves.
    """
    from hedgerow.validation.stability import check_refits, measure_stability

    check_refits(refits, seed)
    reading = reading or ReadingOptions()
    fitted = reading.load(model)
    table = reading.table(data)
    target = target or fitted.target.name
    metadata = metadata_of(table, target, weight, exposure, FoldOptions(group=group, time=time))
    result = measure_stability(fitted, table, target, metadata, refits, seed)
    print(json_text(result.to_dict()) if as_json else result)
