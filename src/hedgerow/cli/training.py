"""The commands that fit models: ``train`` and ``compare``."""

from contextlib import nullcontext, suppress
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
    Weight,
    WeightKind,
    amounts,
    check_output,
    metadata_of,
    pair,
)
from hedgerow.cli.showing import described, model_text
from hedgerow.cli.terminal import json_text, say
from hedgerow.errors import HedgerowError, count, quietly

if TYPE_CHECKING:
    import pyarrow as pa

    from hedgerow.core.learner import Learner
    from hedgerow.schema import Target

ModelName = Literal["tree", "c45", "id3", "rules", "knn", "knn-regressor", "linear-tree"]

_CLASSIFIERS = {
    "tree": "TreeClassifier",
    "c45": "C45Classifier",
    "id3": "ID3Classifier",
    "rules": "RuleClassifier",
    "knn": "KNNClassifier",
}
_REGRESSORS = {"tree": "TreeRegressor", "linear-tree": "LinearTreeRegressor", "knn": "KNNRegressor"}
_FOR_CLASSES = {"class_weight", "costs", "positive"}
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
    """For tree, linear-tree and rules: the fewest rows in a leaf, or their share if below 1."""
    monotone: list[str] = field(default_factory=list)
    """For tree: COLUMN=up or COLUMN=down, the only way that the prediction may move as the
    column rises. Repeatable."""
    loss: str | None = None
    """For tree with a numeric target: squared (the default), poisson for counts, gamma for skewed
    amounts above 0, tweedie for those that are often 0, or a Tweedie power between 1 and 2."""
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
        weights = given.pop("feature_weight")
        given["feature_weights"] = (
            "none" if weights == ["none"] else amounts(weights, "--feature-weight") or None
        )
        return {name: value for name, value in given.items() if value is not None}


def _learner(name: str, for_numbers: bool, parameters: dict[str, Any]) -> "Learner":
    from hedgerow.store import LEARNERS

    names = _CLASSIFIERS | _REGRESSORS if for_numbers else _REGRESSORS | _CLASSIFIERS
    learner = LEARNERS[(names | {"knn-regressor": "KNNRegressor"})[name]]
    for parameter in sorted(parameters.keys() - learner.parameter_names()):
        flag = _FLAGS.get(parameter, parameter.replace("_", "-"))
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
        The kind of model. tree and knn predict classes or numbers, whichever the target holds.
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
    table: Any
    with cluster.reading(data, reading) if cluster else nullcontext(reading.table(data)) as table:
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
        with nullcontext() if cluster else compiling_for([learner]):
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
    weight: Weight = None,
    weight_kind: WeightKind = None,
    as_json: AsJson = False,
    columns: ColumnOptions | None = None,
    folds: FoldOptions | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Compare every kind of model by its cross-validated score, size and training time.

    Parameters
    ----------
    data
        The table, or - for standard input.
    target
        The column to predict. If it holds numbers, the regressors are compared.
    """
    from hedgerow.cli.exercises import compiling_for
    from hedgerow.evaluation import cross_validate
    from hedgerow.io.text import aligned

    reading = reading or ReadingOptions()
    table = reading.table(data)
    parameters = (columns or ColumnOptions()).parameters() | reading.parameters()
    if weight_kind:
        parameters["weight_kind"] = weight_kind
    folds = folds or FoldOptions()
    n_folds = folds.n_folds(len(table))
    metadata = metadata_of(table, target, weight, None, folds)

    for_numbers = _is_numeric(table, target, parameters)
    learners = {
        name: _learner(name, for_numbers, parameters)
        for name in (_REGRESSORS if for_numbers else _CLASSIFIERS)
    }
    with compiling_for(list(learners.values())):
        results = {
            name: cross_validate(learner, table, target, metadata, n_folds, folds.seed)
            for name, learner in learners.items()
        }
    if as_json:
        print(json_text({name: result.to_dict() for name, result in results.items()}))
        return
    first = next(iter(results.values()))
    measures = [name for name, _ in first.figures() if name != "baseline"]
    rows = [["model", *measures, "size", "seconds", "beats baseline"]]
    for name, result in results.items():
        figures = [
            text.replace("95% interval ", "") for key, text in result.figures() if key != "baseline"
        ]
        size = f"{result.size[0]:,.1f} {result.size[1]}"
        beats_baseline = "yes" if result.beats_baseline else "no"
        rows.append([name, *figures, size, f"{result.seconds:.2f}", beats_baseline])
    print(
        f"{first.scorecard().heading}\n\n{aligned(rows, '<<')}\n\n"
        f"The baseline scores {dict(first.figures())['baseline']}."
    )
    print("Sizes are means over the folds, and seconds are for a typical fold.")
