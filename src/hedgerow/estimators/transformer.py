"""The neighbour graph, for scikit-learn's estimators that take precomputed distances."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hedgerow.neighbors.checks import check_k
from hedgerow.neighbors.index import NeighborIndex
from hedgerow.neighbors.search.metric import METRICS, check_metric

_GRAPH_METRICS = (*METRICS, "haversine")
"""A graph of distances cannot take the inner product, whose distances may be negative."""
_DTYPES = (np.float64, np.float32, np.uint8)


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows into the sparse graph of their distances to the nearest training rows.

    It is the graph of scikit-learn's ``KNeighborsTransformer(mode="distance")``. Put it before
    ``DBSCAN``, ``TSNE``, ``Isomap`` or ``SpectralClustering``, and set that to precomputed input.

    Parameters
    ----------
    k : int, default=5
        The number of neighbours. The graph has one more, as a training row is its own nearest.
    p : float, default=2
        The power of the Minkowski distance, from 1 to ``inf``. Sparse rows take 1 or 2.
    metric : {"minkowski", "cosine", "haversine"}, default="minkowski"
    n_jobs : int, optional
        The number of threads; by default, all usable cores. It never changes a result.

    Attributes
    ----------
    index_ : NeighborIndex
        The training rows.
    n_samples_fit_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the table's columns have names.

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.NeighborsTransformer(k=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self, k: int = 5, p: float = 2, metric: str = "minkowski", *, n_jobs: int | None = None
    ) -> None:
        self.k = k
        self.p = p
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the index of the training rows that ``transform`` searches.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Finite numbers.
        y : ignored

        Returns
        -------
        self
        """
        rows = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES)
        check_k(self.k, rows.shape[0], without_own=True)
        check_metric(self.metric, None, _GRAPH_METRICS)
        self.index_ = NeighborIndex(rows, self.p, metric=self.metric, n_jobs=self.n_jobs)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def transform(self, X: Any) -> Any:
        """Give each row's distances to its ``k + 1`` nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are stored nearest first, and distances of 0 are stored too.
        """
        check_is_fitted(self)
        queries = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES, reset=False)
        distances, rows = self.index_.query(queries, self.k + 1)
        starts = np.arange(0, rows.size + 1, self.k + 1)
        shape = (len(rows), len(self.index_))
        return sparse.csr_matrix((distances.ravel(), rows.ravel(), starts), shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
