"""The scikit-learn estimators. They check parameters, and delegate everything else."""

from dataclasses import replace
from pathlib import Path

from hedgerow import store
from hedgerow.errors import ModelFileError
from hedgerow.estimators.base import Classifier, Estimator
from hedgerow.estimators.neighbors import KNNClassifier, KNNRegressor
from hedgerow.estimators.rules import RuleClassifier
from hedgerow.estimators.trees import C45Classifier, ID3Classifier, TreeClassifier
from hedgerow.io.atomic import PathLike

__all__ = [
    "C45Classifier",
    "Classifier",
    "Estimator",
    "ID3Classifier",
    "KNNClassifier",
    "KNNRegressor",
    "RuleClassifier",
    "TreeClassifier",
    "load",
]

_ESTIMATORS = {
    cls.__name__: cls
    for cls in (
        C45Classifier,
        ID3Classifier,
        KNNClassifier,
        KNNRegressor,
        RuleClassifier,
        TreeClassifier,
    )
}


def load(path: PathLike) -> Estimator:
    """Open a model that ``save`` wrote. The file holds no code, and none is run.

    Raises
    ------
    ModelFileError
        If the file is damaged, inconsistent, too large or from a newer release.
    """
    is_folder = Path(path, store.INDEX).is_file()
    saved = store.load(Path(path, store.INDEX) if is_folder else path)
    if is_folder:
        from hedgerow.distributed.neighbors.folder import open_folder

        saved = replace(saved, model=open_folder(path, saved))
    elif saved.shards is not None:
        raise ModelFileError(f"{path} is only the index of a model in shards. Open its folder.")
    cls = _ESTIMATORS.get(saved.estimator)
    try:
        if cls is None or not isinstance(saved.model, cls._model_type):
            raise ValueError(f"it does not hold a {saved.estimator!r}")
        if issubclass(cls, Classifier) != bool(saved.model.schema.classes):
            raise ValueError("its target does not fit its estimator")
        estimator = cls().set_params(**saved.parameters)
        estimator._check_parameters()
    except (TypeError, ValueError) as error:
        raise ModelFileError(f"Cannot open the model {path}: it is inconsistent: {error}") from None
    estimator._adopt(saved.model).scorecard_ = saved.scorecard
    return estimator
