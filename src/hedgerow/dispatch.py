"""Fitting and opening a model, on this machine or on a cluster. Dask is imported only if needed."""

from pathlib import Path
from typing import Any

from hedgerow import store
from hedgerow.codebook.frames.cells import library_of
from hedgerow.codebook.frames.frame import is_distributed
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.errors import ModelFileError
from hedgerow.fitting import fit_table
from hedgerow.io.atomic import PathLike


def fit(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Fitted:
    if learner.keeps_sparse and library_of(X) == "scipy":
        from hedgerow.neighbors.sparse.fit import fit_sparse

        return fit_sparse(learner, X, y, metadata)
    if not is_distributed(X):
        return fit_table(learner, X, y, metadata)
    from hedgerow.distributed.fit import fit_distributed

    return Fitted(learner, fit_distributed(learner, X, y, metadata))


def load(path: PathLike) -> Fitted:
    if Path(path, store.INDEX).is_file():
        from hedgerow.distributed.neighbors.folder import open_folder

        return open_folder(path)
    fitted, shards = store.read(path)
    if shards is not None:
        raise ModelFileError(f"{path} is only the index of a model in shards. Open its folder.")
    return fitted
