"""The error bands behind a regression tree's prediction intervals, to and from JSON and arrays."""

from typing import Any

from hedgerow.core.intervals import N_QUANTILES, ErrorBands
from hedgerow.core.intervals.spread import MOST_FACTORS, PREDICTION, Factor, Spread
from hedgerow.schema import Schema
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, items, require


def pack(bands: ErrorBands) -> Packed:
    factors = bands.spread.factors if bands.spread else ()
    details = {"n_errors": bands.n_errors, "spread": [factor.feature for factor in factors]}
    arrays = {"error_scales": bands.scales, "error_quantiles": bands.quantiles}
    if bands.spread:
        arrays["spread_quantiles"] = bands.spread.quantiles
    for index, factor in enumerate(factors):
        arrays |= {f"spread_edges_{index}": factor.edges, f"spread_factors_{index}": factor.factors}
    return details, arrays


def unpack(schema: Schema, details: dict[str, Any], archive: Archive, n_nodes: int) -> ErrorBands:
    n_errors = field(details, "n_errors", float, None)
    features = items(details, "spread", int)
    require(n_errors is None or 0 < n_errors < 1e100, "the number of errors is invalid")
    require(
        len(features) <= MOST_FACTORS
        and all(PREDICTION <= feature < len(schema.features) for feature in features),
        "the spread of the errors is invalid",
    )
    factors = tuple(_factor(archive, index, feature) for index, feature in enumerate(features))
    return ErrorBands(
        archive.finite("error_scales", n_nodes),
        archive.finite("error_quantiles", N_QUANTILES),
        n_errors,
        Spread(factors, archive.finite("spread_quantiles", N_QUANTILES)) if factors else None,
    )


def _factor(archive: Archive, index: int, feature: int) -> Factor:
    edges = archive.finite(f"spread_edges_{index}", None)
    factors = archive.finite(f"spread_factors_{index}", len(edges) + 2)
    require((factors > 0).all(), "the spread of the errors is invalid")
    return Factor(feature, edges, factors)
