"""Features recoded so that the grower sees no missing value, and each row takes one path.

======================  ===================================================================
a number or date        If it has missing values: a flag for those, a copy in which they are
                        below every value, and one in which they are above (Twala et al. 2008)
ordered categories      Their codes, as a number
other categories        A missing value is one more category. So are all the rare ones
======================  ===================================================================

``restore`` turns a tree on the recoded features into one on the user's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, Records
from hedgerow._runtime.tallies import tally
from hedgerow.core.condition import MANY_CATEGORIES
from hedgerow.core.samples import Samples
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.schema import Column, Kind, Schema
from hedgerow.tree.arrays import LEAF, MEMBER, Nodes, link

_RARE_SHARE = 0.005
"""Among many categories, those with under this share of the rows are pooled into one. Alone, each
has too few rows to say which side it belongs on."""
_RARE_RANGE = (5.0, 30.0)
"""The bounds on that number of rows, so that it suits both small and large tables."""
_MOST_KEPT = 65_000
"""Beyond this many, the lightest categories are pooled too, so that a row's bin takes two bytes."""
_POOLED, _MISSING = -1, -2


@dataclass(frozen=True, eq=False)
class Recoding:
    """The mapping from the user's features to the recoded ones that a tree is grown on."""

    original: Schema
    sources: Ints
    """For each recoded feature, the index of the original feature."""
    fills: Floats
    """For each recoded feature, the value that replaces a missing one."""
    categories_of: Mapping[int, Ints]
    """By original feature: the category of each new code, or ``_POOLED`` or ``_MISSING``."""

    @cached_property
    def schema(self) -> Schema:
        columns = []
        for source in self.sources.tolist():
            column = self.original.features[source]
            n_codes = len(self.categories_of.get(source, ()))
            kind: Kind = "number" if column.categories and not n_codes else column.kind
            columns.append(Column(column.name, kind, tuple(range(n_codes))))
        return replace(self.original, columns=tuple(columns))

    def category_names(self, feature: int) -> list[str]:
        """Name each category of a recoded feature."""
        source = int(self.sources[feature])
        column = self.original.features[source]
        added = {_POOLED: "(rare ones)", _MISSING: "(missing)"}
        return [
            added.get(code) or column.text(code) for code in self.categories_of[source].tolist()
        ]

    @cached_property
    def are_flags(self) -> Flags:
        """Mark the flags for missing values, which pay no penalty for the choice of a threshold."""
        is_low = self.fills == -ANY_VALUE
        return is_low & np.append(is_low[1:], False)

    def new_codes(self, source: int) -> Ints:
        """The new code of each category of an unordered feature, and last of a missing value."""
        categories_of = self.categories_of[source]
        kept = categories_of[categories_of >= 0]
        new_codes = np.full(len(self.original.features[source].categories), len(kept))
        new_codes[kept] = np.arange(len(kept))
        return np.append(new_codes, len(categories_of) - 1)

    def apply(self, values: Floats) -> Floats:
        """Recode an array of feature values. If none needs recoding, the array is not copied."""
        features = self.original.features
        if not any(
            features[source].gaps or self._is_pooled(source) for source in self.sources.tolist()
        ):
            return values
        recoded = values.take(self.sources, axis=0)
        for feature, codes in enumerate(recoded):
            self._recode(feature, codes)
        return recoded

    def codes_of(self, feature: int, values: Floats) -> Floats:
        """Make one recoded feature from an array of the original features' values."""
        codes = values[self.sources[feature]].copy()
        self._recode(feature, codes)
        return codes

    def _recode(self, feature: int, codes: Floats) -> None:
        """Turn the values of an original feature into those of a recoded one, in place."""
        source = int(self.sources[feature])
        missing = np.isnan(codes).nonzero()[0]
        if self._is_pooled(source):
            codes[:] = self.new_codes(source)[np.fmax(codes, 0).astype(np.int64)]
        if self.are_flags[feature]:
            codes[:] = 0.0
        codes[missing] = self.fills[feature]

    def _is_pooled(self, source: int) -> bool:
        return _POOLED in self.categories_of.get(source, ())

    def samples(self, samples: Samples) -> Samples:
        none_missing = np.zeros(len(self.sources), np.bool_)
        return samples._replace(
            values=self.apply(samples.values),
            n_categories=self.schema.n_categories,
            has_missing=none_missing,
        )

    def restore(self, tree: Nodes, weights: Floats) -> Nodes:
        """Translate a tree's splits back to the original features, given its nodes' weights."""
        nodes = tree.nodes.copy()
        stats = tree.stats
        inner = np.flatnonzero(nodes["column"] != LEAF)
        firsts = nodes["first_child"][inner]
        fills = self.fills[nodes["column"][inner]]
        heavier = weights[firsts + 1] > weights[firsts]
        nodes["column"][inner] = self.sources[nodes["column"][inner]]
        nodes["other_branch"][inner] = heavier
        nodes["missing_branch"][inner] = np.where(np.abs(fills) == ANY_VALUE, fills > 0, heavier)
        members = self._members(nodes, tree.members) if self._has_categories else tree.members
        # A split of the missing values from all others keeps them where the grower put them.
        extreme = np.abs(nodes["threshold"][inner]) >= np.nextafter(ANY_VALUE, 0)
        apart = inner[extreme & (np.abs(fills) == ANY_VALUE)]
        nodes["threshold"][apart] = np.copysign(ANY_VALUE, nodes["threshold"][apart])
        nodes["threshold"][nodes["n_members"] > 0] = 0.0
        link(nodes)
        return Nodes(nodes, members, stats)

    def _members(self, nodes: Records, members: Records) -> Records:
        """Translate the categories in the tree's splits back to their original codes.

        This also sets each node's number of members, and its branches for missing and unseen
        values.
        """
        owners = np.repeat(np.arange(len(nodes)), nodes["n_members"])
        categories = members["category"].astype(np.int64)
        branches = members["branch"]
        features = nodes["column"][owners]
        categories = self._all_categories[self._first_category[features] + categories]
        is_missing, is_pooled = categories == _MISSING, categories == _POOLED
        nodes["missing_branch"][owners[is_missing]] = branches[is_missing]
        sides = 2 * owners + branches
        alone = np.bincount(sides, minlength=2 * len(nodes))[sides] == 1
        nodes["other_branch"][owners[is_missing & alone]] = 1 - branches[is_missing & alone]
        nodes["other_branch"][owners[is_pooled]] = branches[is_pooled]
        # One rare category stands for the pool, so that a split always has a member.
        categories[is_pooled] = self._first_pooled[features[is_pooled]]
        parts = [(owners[~is_missing], categories[~is_missing], branches[~is_missing])]
        if self._has_ordered:
            parts.append(self._ordered_members(nodes))
        owners, categories, branches = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((categories, owners))
        restored = np.empty(len(owners), MEMBER)
        restored["category"] = categories[order]
        restored["branch"] = branches[order]
        nodes["n_members"] = np.bincount(owners, minlength=len(nodes))
        return restored

    def _ordered_members(self, nodes: Records) -> tuple[Ints, Ints, Flags]:
        """Turn thresholds on ordered categories into members: their nodes, codes and branches."""
        sizes = np.append(self.original.n_categories, 0)[nodes["column"]]
        sizes[nodes["n_members"] > 0] = 0
        owners = np.arange(len(nodes)).repeat(sizes)
        thresholds = nodes["threshold"]
        codes = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        on_one_side = (sizes > 0) & ((thresholds < 0) | (thresholds >= sizes - 1))
        nodes["other_branch"][on_one_side] = thresholds[on_one_side] < 0
        return owners, codes, codes > thresholds[owners]

    @cached_property
    def _has_categories(self) -> bool:
        return bool(self.original.n_categories.any())

    @cached_property
    def _has_ordered(self) -> bool:
        return int(np.count_nonzero(self.original.n_categories)) > len(self.categories_of)

    @cached_property
    def _feature_categories(self) -> list[Ints]:
        none = np.empty(0, np.int64)
        return [
            self.categories_of.get(feature, none) for feature in range(len(self.original.features))
        ]

    @cached_property
    def _all_categories(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *self._feature_categories])

    @cached_property
    def _first_category(self) -> Ints:
        return np.cumsum([0, *map(len, self._feature_categories)])

    @cached_property
    def _first_pooled(self) -> Ints:
        """For each feature, the lowest category that has no code of its own."""
        return np.array(
            [np.count_nonzero(own == np.arange(len(own))) for own in self._feature_categories]
        )


def category_weights(values: Floats, weights: Floats, n_categories: Ints) -> dict[int, Floats]:
    """Sum the weight of each category, for each feature that has many categories."""
    return {
        feature: tally(values[feature], n_categories[feature], weights)
        for feature in np.flatnonzero(n_categories > MANY_CATEGORIES).tolist()
    }


def recoding_for(schema: Schema, weights: Mapping[int, Floats]) -> Recoding:
    """Decide how to recode each feature, given the result of ``category_weights``."""
    sources = list[int]()
    fills = list[float]()
    categories_of = dict[int, Ints]()
    for feature, column in enumerate(schema.features):
        own = [-ANY_VALUE, -ANY_VALUE, ANY_VALUE] if column.gaps else [0.0]
        if column.categories and not column.ordered:
            kept = np.arange(len(column.categories))
            if feature in weights:
                least = np.clip(_RARE_SHARE * weights[feature].sum(), *_RARE_RANGE)
                kept = kept[weights[feature].round(6) >= least]
                heaviest = np.argsort(-weights[feature][kept].round(6), kind="stable")
                kept = np.sort(kept[heaviest[:_MOST_KEPT]])
            extra = [_POOLED] if len(kept) < len(column.categories) else []
            if column.gaps:
                extra.append(_MISSING)
            categories_of[feature] = np.append(kept, extra).astype(np.int64)
            own = [len(categories_of[feature]) - 1.0]
        sources += [feature] * len(own)
        fills += own
    return Recoding(schema, np.array(sources, np.int64), np.array(fills), categories_of)


def recoding_of(schema: Schema, samples: Samples) -> Recoding:
    """Decide how to recode each feature, from training rows that are all in memory."""
    weights = category_weights(samples.values, samples.weights, schema.n_categories)
    return recoding_for(schema, weights)
