"""Saving the segments of a ``NeighborIndex`` to a file, and opening them again.

Every query reads all of a scan's panels, but only a few of the rows. So everything but the dense
rows is checked for damage on opening, and those are checked as they are first read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._version import __version__
from hedgerow.errors import ModelFileError
from hedgerow.io.atomic import PathLike
from hedgerow.io.mapped import MappedFile, write_mapped
from hedgerow.neighbors.search.duplicates import groups_from, single_rows
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.filters import AnySearch
from hedgerow.neighbors.search.metric import INDEX_METRICS, ROW_TYPES
from hedgerow.neighbors.search.points import LazyPoints, as_lazy
from hedgerow.neighbors.search.quantized.scan import QuantizedScan
from hedgerow.neighbors.search.quantized.stored import pack_scan, unpack_scan
from hedgerow.neighbors.search.sparse import SparseSearch
from hedgerow.neighbors.segments import IndexSegments, IndexSettings

VERSION = 1
_SIGNATURE = b"hedgerow index\r\n"


def save_index(segments: IndexSegments, path: PathLike, n_jobs: int | None) -> None:
    """Write the rows, the removed rows' numbers, and any scans that are worth keeping."""
    searches, removed = segments.snapshot(n_jobs)
    arrays = {"removed": removed}
    listed = []
    for number, search in enumerate(searches):
        details, own = _pack(search, n_jobs)
        listed.append(details)
        arrays |= {f"{number}/{name}": array for name, array in own.items()}
    settings = segments.settings
    header = {"version": VERSION, "written_by": __version__, **settings._asdict()}
    header |= {"p": str(settings.p), "segments": listed}
    write_mapped(path, _SIGNATURE, header, arrays, n_jobs)


def _pack(search: AnySearch, n_jobs: int | None) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    details: dict[str, Any] = {"n_rows": search.n_rows, "scan": None}
    if isinstance(search, SparseSearch):
        matrix = search.rows_at(slice(None))
        starts, columns = (np.asarray(each, np.int64) for each in (matrix.indptr, matrix.indices))
        return details, {"starts": starts, "columns": columns, "values": matrix.data}
    points = as_lazy(search.points)
    arrays = {"rows": points.rows_at(slice(None))}
    if search.metric.cosine:
        arrays["scales"] = points.scales
    if len(points) < search.n_rows:
        arrays["point_of"] = search.groups.point_of
    if scan := search.scan_to_save(n_jobs):
        details["scan"], more = pack_scan(scan.parts)
        arrays |= more
    return details, arrays


def load_index(path: PathLike, n_jobs: int | None) -> IndexSegments:
    """Open an index file, or raise a ``ModelFileError``."""
    try:
        return _unpack(MappedFile(path, _SIGNATURE, "a hedgerow index file"), path, n_jobs)
    except ModelFileError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is damaged or inconsistent ({error!r}).") from error


def _unpack(file: MappedFile, path: PathLike, n_jobs: int | None) -> IndexSegments:
    header = file.header
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{path} is in index format {header['version']}, and this release reads up to "
            f"{VERSION}. Upgrade hedgerow."
        )
    settings = IndexSettings(
        header["metric"], float(header["p"]), header["n_columns"], header["is_sparse"]
    )
    file.require(settings.metric in INDEX_METRICS and settings.p >= 1, "the metric is unknown")
    searches = [
        _SegmentReader(file, f"{number}/", n_jobs).search(details, settings)
        for number, details in enumerate(header["segments"])
    ]
    n_rows = sum(search.n_rows for search in searches)
    removed = _SegmentReader(file, "", n_jobs).read("removed", np.int64, None, below=n_rows)
    return IndexSegments.of(settings, searches, removed)


class _SegmentReader:
    """The reader of the arrays whose names have one prefix."""

    def __init__(self, file: MappedFile, prefix: str, n_jobs: int | None) -> None:
        self._file = file
        self._prefix = prefix
        self._n_jobs = n_jobs

    def read(
        self, name: str, kind: type, *shape: int | None, below: int | None = None
    ) -> NDArray[Any]:
        """Check and return a whole array. With ``below``, it holds indices under that bound."""
        array = self._file.array(self._prefix + name, [kind], *shape).checked(self._n_jobs)
        if below is not None and array.size:
            self._file.require(array.min() >= 0 and array.max() < below, f"{name} is out of range")
        return array

    def search(self, details: dict[str, Any], settings: IndexSettings) -> AnySearch:
        """The search over one segment."""
        n_rows, metric = details["n_rows"], settings.search_metric()
        if settings.is_sparse:
            return SparseSearch(self._sparse_rows(n_rows, settings.width), metric)
        rows = self._file.array(self._prefix + "rows", ROW_TYPES, None, settings.width)
        n_points = len(rows.values)
        if n_points == n_rows:
            groups = single_rows(n_rows)
        else:
            groups = groups_from(self.read("point_of", np.int64, n_rows, below=n_points))
        scales = self.read("scales", np.float64, n_points, 2) if metric.cosine else None
        points = LazyPoints(rows.values, scales, rows)
        search = Search.of(points, groups, metric)
        scan = details["scan"]
        if parts := scan and unpack_scan(scan, self.read, n_points, settings.width):
            search.use(QuantizedScan.of(points, metric, parts))
        return search

    def _sparse_rows(self, n_rows: int, width: int) -> Any:
        from scipy import sparse

        columns = self.read("columns", np.int64, None, below=width)
        values = self.read("values", np.float64, len(columns))
        starts = self.read("starts", np.int64, n_rows + 1)
        matrix = sparse.csr_array((values, columns, starts), (n_rows, width))
        matrix.check_format()
        return matrix
