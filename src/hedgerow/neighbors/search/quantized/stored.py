"""The parts of a scan as numbers and arrays in an index file."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.neighbors.search.quantized.building import ScanParts
from hedgerow.neighbors.search.quantized.packing import PackedPoints, layout_for
from hedgerow.neighbors.search.quantized.quantizer import Embedding, Quantizer
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES
from hedgerow.neighbors.search.simd.rotation import STRIP_WIDTH
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS
from hedgerow.neighbors.search.split_tree import SplitTree

_LAYOUT = 1
"""Raise this when the codes or panels change in meaning. Older scans are then built anew."""


def pack_scan(parts: ScanParts) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The details and arrays of a scan over numeric columns that are not scaled."""
    quantizer, tree = parts.quantizer, parts.tree
    details = {
        "layout": _LAYOUT,
        "cap": float(quantizer.embedding.cap),
        "step": float(quantizer.step),
        "max_code": int(quantizer.max_code),
        "tile_kind": int(quantizer.tile_kind),
        "n_axes": int(quantizer.n_axes),
        "n_tile_axes": int(quantizer.n_tile_axes),
        "point_error": parts.point_error,
        "longest": parts.longest,
    }
    arrays: dict[str, NDArray[Any]] = {
        "centres": quantizer.embedding.centres,
        "rotation": quantizer.rotation,
        "axis_order": quantizer.axis_order,
        "order": tree.order,
        "split_axes": tree.columns,
        "thresholds": tree.thresholds,
        "codes": parts.codes,
    }
    return details, arrays | parts.packed._asdict()


def unpack_scan(
    details: dict[str, Any], read: Callable[..., NDArray[Any]], n_points: int, n_columns: int
) -> ScanParts | None:
    """Read a scan, or return None if this release or this CPU cannot run it.

    ``read`` gives a checked array by its name, type and shape, and any bound on its values.
    """
    if details["layout"] != _LAYOUT or not tiles.is_available(details["tile_kind"]):
        return None
    centres = read("centres", np.float64, n_columns)
    embedding = Embedding(
        centres, np.ones(n_columns), np.arange(n_columns + 1), n_columns, details["cap"]
    )
    quantizer = Quantizer(
        embedding,
        read("rotation", np.float64, None, None, STRIP_WIDTH),
        read("axis_order", np.int64, None, below=n_columns),
        *(details[name] for name in ("step", "max_code", "tile_kind", "n_axes", "n_tile_axes")),
    )
    n_panels = -(-n_points // PANEL_POINTS)
    height = (n_panels - 1).bit_length()
    tree = SplitTree(
        read("order", np.int64, n_points, below=n_points),
        PANEL_POINTS,
        height,
        read("split_axes", np.int64, 1 << height, below=GROUP_AXES),
        read("thresholds", np.float64, 1 << height),
    )
    packed = PackedPoints(
        read("panels", np.int16, n_panels, layout_for(quantizer).panel_size),
        read("terms", np.int32, n_panels, PANEL_POINTS),
        read("lows", np.float32, n_panels, GROUP_AXES),
        read("highs", np.float32, n_panels, GROUP_AXES),
    )
    n_codes = n_points if quantizer.n_tile_axes < quantizer.n_axes else 0
    codes = read("codes", np.int16, n_codes, quantizer.width)
    return ScanParts(quantizer, tree, packed, codes, details["point_error"], details["longest"])
