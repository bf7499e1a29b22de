"""Nearest neighbours whose training rows stay on the workers, in shards with an index each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Flags, Floats, Ints, run
from hedgerow._runtime.threads import slices
from hedgerow.core.model import Predictions
from hedgerow.core.weights import Weighting
from hedgerow.distributed import passes
from hedgerow.distributed.neighbors.column_stats import distributed_column_stats
from hedgerow.distributed.passes import (
    Lazy,
    compute,
    later,
    persisted,
    reduced,
    shared,
    with_known_size,
)
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.sketch import with_distributed_sketch
from hedgerow.distributed.table import DistributedTable, join, take, with_leakage_notes
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.search.nearest import NeighborLists
from hedgerow.neighbors.space import ColumnStats
from hedgerow.neighbors.tuning import UserSettings, choose
from hedgerow.neighbors.tuning.candidates import Rows
from hedgerow.neighbors.vote_kernels import PointTargets, allocate_vote_scratch, predict_from_lists
from hedgerow.schema import Schema

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2_000_000
"""The settings are tuned on a sample of the larger of these sizes, which one worker can hold."""
_VOTES_AT_ONCE = 1_000_000
"""The neighbours that one task returns, roughly. It bounds the memory of a large prediction."""

with_known_size(Neighbors)


class Votes(NamedTuple):
    """The targets of the queries' neighbours, sorted by query and then by distance."""

    queries: Ints
    distances: Floats
    labels: Ints
    amounts: Floats
    sizes: Ints


@dataclass(frozen=True, eq=False, repr=False)
class ShardedNeighbors(Neighbors):
    """A neighbours model whose training rows are split into shards on the workers.

    Each shard is an ordinary model of some of the rows. This object holds only one row itself.
    """

    shards: tuple[Lazy, ...] = ()

    @cached_property
    def held(self) -> list[Lazy]:
        return persisted(self.shards)

    @property
    def n_rows(self) -> int:
        return self.schema.n_rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "held"}

    def bare(self) -> "ShardedNeighbors":
        return replace(self, shards=())

    def predict_later(self, values: Lazy, n_jobs: int | None) -> Lazy:
        k = self.choices.k
        found = [later(_shard_votes, shard, values, k=k, n_jobs=n_jobs or 1) for shard in self.held]
        return later(
            _predict_from_votes, reduced(_nearest_votes, found, k=k), values, model=self.bare()
        )

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        size = 1 + _VOTES_AT_ONCE // (8 + self.choices.k)
        pieces = slices(values.shape[1], size) or [slice(0, 0)]
        parts = [self.predict_later(shared(values[:, rows]), n_jobs) for rows in pieces]
        winners, outputs = zip(*compute("Finding neighbours", parts, parts), strict=True)
        return Predictions(np.concatenate(winners), np.concatenate(outputs))

    def _kept_rows(self, n_table_rows: int) -> Flags:
        if not self.schema.n_unlabelled:
            return np.ones(n_table_rows, np.bool_)
        found = [later(_shard_positions, shard) for shard in self.held]
        is_kept = np.zeros(n_table_rows, np.bool_)
        is_kept[np.concatenate(compute("Finding neighbours", found, found))] = True
        return is_kept

    def nearest_rows(
        self, values: Floats, k: int, n_jobs: int | None, where: Flags | None = None
    ) -> tuple[Floats, Ints]:
        queries = shared(values)
        mask = None if where is None else shared(where)
        found = [
            later(_shard_rows, shard, queries, mask, k=k, n_jobs=n_jobs or 1) for shard in self.held
        ]
        return compute("Finding neighbours", reduced(_nearest_rows, found, k=k), found)

    def around(self, codes: Floats) -> Neighbors:
        found = [later(_shard_voters, shard, codes=codes, k=self.choices.k) for shard in self.held]
        return with_rows(self, join(compute("Finding neighbours", found, found)))


def with_rows(model: Neighbors, part: Partition) -> Neighbors:
    """Make a local model of one partition's rows, with k lowered to their number if need be."""
    choices = replace(model.choices, k=min(model.choices.k, len(part.labels)))
    rows = part.values, part.labels, part.rows, part.identifiers
    return Neighbors(model.schema, *rows, model.class_weights, model.costs, choices)


def fit_sharded(
    table: DistributedTable, user_settings: UserSettings, weighting: Weighting, n_jobs: int | None
) -> ShardedNeighbors:
    n_rows = table.schema.n_rows
    n_features = len(table.schema.features)
    parts = persisted(table.parts(identify=True))
    stats = distributed_column_stats(table, parts, user_settings.scale)
    size = max(_SAMPLE_ROWS, _SAMPLE_CELLS // (1 + n_features), (user_settings.k or 0) + 1)
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, size), replace=False)
    sample = table.sample(np.sort(rows), parts)
    tuned = later(
        _tune,
        sample,
        with_leakage_notes(table, parts),
        stats=stats,
        user_settings=user_settings,
        weighting=weighting,
        n_jobs=n_jobs or 1,
    )
    bare = compute("Choosing the settings", tuned, [tuned])

    groups = passes.runs_within(table.survey.sizes, passes.rows_per_task(n_features))
    starts = np.cumsum(table.sizes) - table.sizes
    model = shared(bare)
    shards = [later(_shard, [parts[i] for i in ids], model, starts=starts[ids]) for ids in groups]
    shards = persisted(shards)
    compute("Making shards", None, shards)
    return replace(with_distributed_sketch(bare, table, parts), shards=tuple(shards))


def _tune(
    sample: Partition,
    schema: Schema,
    stats: ColumnStats,
    user_settings: UserSettings,
    weighting: Weighting,
    n_jobs: int,
) -> ShardedNeighbors:
    tuned = Rows(sample.values, sample.labels, np.ones(len(sample.labels)))
    choices = choose(schema, tuned, stats, user_settings, weighting, n_jobs)
    one = take(sample, np.arange(1))
    rows = one.values, one.labels, one.rows, one.identifiers
    return ShardedNeighbors(schema, *rows, weighting.class_weights, weighting.costs, choices)


def _shard(parts: list[Partition], model: Neighbors, starts: Ints) -> Neighbors:
    pairs = zip(parts, starts, strict=True)
    renumbered = [replace(part, rows=part.rows + start) for part, start in pairs]
    return with_rows(model, join(renumbered))


def _shard_votes(shard: Neighbors, values: Floats, k: int, n_jobs: int) -> Votes:
    voting = shard.voting(n_jobs)
    targets = voting.point_targets
    latest = np.zeros(values.shape[1], np.int64)
    parts = []
    searches = voting.search.nearest_points(voting.space.points(values), k, n_jobs)
    for turn, (numbers, found) in enumerate(searches):
        latest[numbers] = turn
        owners = np.repeat(numbers, np.diff(found.starts))
        parts.append((owners, found.distances, found.points, np.full(len(found.points), turn)))
    empty = latest[:0], np.empty(0), latest[:0], latest[:0]
    queries, distances, points, turns = map(np.concatenate, zip(*parts, empty, strict=True))
    current = np.flatnonzero(turns == latest[queries])  # a later list replaces an earlier
    copies = np.diff(targets.starts)[points[current]]
    source = np.repeat(current, copies)
    within_point = np.arange(len(source)) - np.repeat(np.cumsum(copies) - copies, copies)
    positions = targets.starts[points[source]] + within_point
    labels, amounts = targets.labels[positions], targets.amounts[positions]
    sizes = amounts.astype(np.int64) if len(targets.class_weights) else targets.sizes[positions]
    return _nearest_votes([Votes(queries[source], distances[source], labels, amounts, sizes)], k)


def _nearest_votes(parts: list[Votes], k: int) -> Votes:
    """Merge the shards' votes, keeping each query's k nearest rows and any tied with the k-th."""
    votes = Votes(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((votes.distances, votes.queries))
    queries, distances, sizes = votes.queries[order], votes.distances[order], votes.sizes[order]
    before = np.cumsum(sizes) - sizes
    changes = (queries[1:] != queries[:-1]) | (distances[1:] != distances[:-1])
    begins = np.append(True, changes)[: len(order)]
    nearer = np.maximum.accumulate(before * begins) - before[np.searchsorted(queries, queries)]
    return Votes(*(array[order[nearer < k]] for array in votes))


def _predict_from_votes(votes: Votes, values: Floats, model: Neighbors) -> Predictions:
    n_queries = values.shape[1]
    positions = np.arange(len(votes.queries) + 1)
    votes = Votes._make(map(writable, votes))
    starts = np.searchsorted(votes.queries, np.arange(n_queries + 1))
    lists = NeighborLists(starts, votes.distances, positions[:-1], np.zeros(n_queries, np.int64))
    class_weights = model.class_weights.copy()
    masses = votes.sizes.astype(np.float64)
    targets = PointTargets(
        positions, votes.labels, votes.amounts, votes.sizes, masses, class_weights
    )
    weighted = model.choices.weights == "distance"
    winners = np.empty(n_queries, np.int64)
    outputs = np.empty((n_queries, max(1, len(class_weights))))
    batch = lists, 0, n_queries, np.arange(n_queries)
    scratch = allocate_vote_scratch(targets, [model.choices.k])
    jit.expect(4 * len(positions))
    run(predict_from_lists, *batch, targets, weighted, scratch, outputs, winners)
    return model.decided(values, winners, outputs)


def _shard_positions(shard: Neighbors) -> Ints:
    return shard.rows


def _shard_rows(
    shard: Neighbors, values: Floats, where: Flags | None, k: int, n_jobs: int
) -> tuple[Floats, Ints]:
    n_allowed = shard.n_rows if where is None else int(np.count_nonzero(where[shard.rows]))
    if not n_allowed:
        return np.empty((values.shape[1], 0)), np.empty((values.shape[1], 0), np.int64)
    return shard.nearest_rows(values, min(k, n_allowed), n_jobs, where)


def _nearest_rows(parts: list[tuple[Floats, Ints]], k: int) -> tuple[Floats, Ints]:
    distances, rows = map(np.hstack, zip(*parts, strict=True))
    order = np.lexsort((rows, distances))[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def _shard_voters(shard: Neighbors, codes: Floats, k: int) -> Partition:
    rows = shard.voting(1).nearest_rows_with_ties(codes[:, None], k, 1)[0]
    weights = np.ones(len(shard.targets))
    every = Partition(shard.values, shard.targets, weights, shard.rows, shard.identifiers)
    return take(every, np.sort(rows))
