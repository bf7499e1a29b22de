"""C4.5 and ID3 written the slow, plain way from their published rules, to candidate against.

A table is a float array with NaN for missing values. ``n_categories[feature]`` is 0 for a numeric
feature, or else the number of categories. A set of samples is a list of (row, weight).
"""

from dataclasses import dataclass, field
from math import isnan, log2, sqrt
from statistics import NormalDist

import numpy as np

EPS = 1e-6


def xlogx(x):
    return x * log2(x) if x >= EPS else 0.0


def information(counts):
    return xlogx(sum(counts)) - sum(map(xlogx, counts))


def running_best(scores, best=0.0):
    winner = None
    for key, score in scores:
        if score - best > EPS:
            winner, best = key, score
    return winner, best


def errors(counts):
    return sum(counts) - running_best(enumerate(counts))[1]


@dataclass
class Node:
    counts: list
    feature: int | None = None
    threshold: float = 0.0
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


class Naive:
    def __init__(
        self,
        X,
        y,
        n_categories,
        weights=None,
        criterion="c45",
        min_cases=2,
        confidence=0.25,
        n_declared=None,
    ):
        self.X = X.tolist()
        self.y = y.tolist()
        self.n_categories = n_categories
        self.criterion = criterion
        self.min_cases = min_cases
        self.n_classes, self.confidence = y.max() + 1, confidence and float(np.float32(confidence))
        self.n_declared, self.n_raised = n_declared or self.n_classes, 0
        samples = list(enumerate([1.0] * len(y) if weights is None else weights))
        self.many_categories = 0.3 * sum(weight for _, weight in samples)
        self.root = self.grow(samples)
        if criterion == "c45":
            self.collapse(self.root)
            if confidence:
                self.prune(self.root, samples)

    def count(self, samples):
        counts = [0.0] * self.n_classes
        for row, weight in samples:
            counts[self.y[row]] += weight
        return counts

    def branch(self, node, value):
        return int(value) if self.n_categories[node.feature] else int(value > node.threshold)

    def partition(self, node, samples):
        parts = [[] for _ in range(self.n_categories[node.feature] or 2)]
        missing = [case for case in samples if isnan(self.X[case[0]][node.feature])]
        for row, weight in samples:
            if not isnan(self.X[row][node.feature]):
                parts[self.branch(node, self.X[row][node.feature])].append((row, weight))
        weights = [sum(weight for _, weight in part) for part in parts]
        shares = [weight / sum(weights) for weight in weights]
        return [
            part + [(row, w * share) for row, w in missing if share > EPS]
            for part, share in zip(parts, shares, strict=True)
        ]

    def candidate(self, feature, samples):
        """The gain, ratio and threshold of a feature's best split, or None."""
        c45, total = self.criterion == "c45", sum(weight for _, weight in samples)
        known = [case for case in samples if not isnan(self.X[case[0]][feature])]
        values, counts = sorted({self.X[row][feature] for row, _ in known}), self.count(known)

        def counts_where(condition):
            return self.count([case for case in known if condition(self.X[case[0]][feature])])

        def gain_of(parts):
            return (information(counts) - sum(map(information, parts))) / total

        if self.n_categories[feature]:
            parts, threshold = [counts_where(value.__eq__) for value in values], 0.0
            if sum(self.min_cases - sum(p) < EPS for p in parts) < 2:
                return None
            gain = gain_of(parts) if gain_of(parts) * sum(counts) >= EPS else 0.0
        else:
            min_side = (
                max(self.min_cases, min(0.1 * sum(counts) / self.n_declared, 25))
                if c45
                else self.min_cases
            )
            splits = {
                position: [counts_where(value.__ge__), counts_where(value.__lt__)]
                for position, value in enumerate(values[:-1])
            }
            splits = {
                position: parts
                for position, parts in splits.items()
                if min_side - min(map(sum, parts)) < EPS
            }
            position, gain = running_best(
                ((position, gain_of(parts)) for position, parts in splits.items()),
                0.0 if c45 else -1.0,
            )
            if position is None or (c45 and (gain := gain - log2(len(splits)) / total) <= EPS):
                return None
            parts, threshold = splits[position], (values[position] + values[position + 1]) / 2
            if c45:
                threshold = max(row[feature] for row in self.X if row[feature] <= threshold)
        split_info = xlogx(total) - sum(xlogx(sum(p)) for p in parts) - xlogx(total - sum(counts))
        return gain, gain * total / split_info if split_info >= EPS else 0.0, threshold

    def grow(self, samples):
        node = Node(self.count(samples))
        if 2 * self.min_cases - sum(node.counts) > EPS or errors(node.counts) < EPS:
            return node
        candidates = {
            feature: candidate
            for feature in range(len(self.n_categories))
            if (candidate := self.candidate(feature, samples))
        }
        if self.criterion == "c45" and candidates:
            gains = [
                candidate[0]
                for c, candidate in candidates.items()
                if not self.n_categories[c] or self.many_categories - self.n_categories[c] > EPS
            ]
            average = np.mean(gains or [candidate[0] for candidate in candidates.values()])
            node.feature = running_best(
                (c, candidate[1])
                for c, candidate in candidates.items()
                if candidate[0] >= average - 1e-3
            )[0]
        else:
            node.feature = running_best(
                ((c, candidate[self.criterion != "gain"]) for c, candidate in candidates.items()),
                -1.0,
            )[0]
        if node.feature is not None:
            node.threshold = candidates[node.feature][2]
            node.children = [self.grow(part) for part in self.partition(node, samples)]
        return node

    def collapse(self, node):
        if sum(errors(leaf.counts) for leaf in node.leaves()) >= errors(node.counts) - 1e-3:
            node.feature, node.children = None, []
        for child in node.children:
            self.collapse(child)

    def added_errors(self, n, e):
        if self.confidence > 0.5:
            return 0
        if e < 1:
            base = n * (1 - self.confidence ** (1 / n))
            return base + e * (self.added_errors(n, 1) - base)
        if e + 0.5 >= n:
            return max(n - e, 0)
        z, p = NormalDist().inv_cdf(1 - self.confidence), (e + 0.5) / n
        return (
            n
            * (p + z * z / (2 * n) + z * sqrt(p * (1 - p) / n + z * z / (4 * n * n)))
            / (1 + z * z / n)
            - e
        )

    def estimate(self, counts):
        return (
            0
            if sum(counts) < EPS
            else errors(counts) + self.added_errors(sum(counts), errors(counts))
        )

    def estimate_through(self, node, samples):
        if not node.children:
            return self.estimate(self.count(samples))
        return sum(map(self.estimate_through, node.children, self.partition(node, samples)))

    def prune(self, node, samples):
        node.counts = self.count(samples)
        if not node.children:
            return
        largest = node.children[0]
        for child, part in zip(node.children, self.partition(node, samples), strict=True):
            self.prune(child, part)
            largest = child if sum(largest.counts) - sum(child.counts) < EPS else largest
        as_leaf, as_branch = self.estimate(node.counts), self.estimate_through(largest, samples)
        as_tree = sum(self.estimate(leaf.counts) for leaf in node.leaves())
        if as_leaf - (as_tree + 0.1) < EPS and as_leaf - (as_branch + 0.1) < EPS:
            node.feature, node.children = None, []
        elif as_branch - (as_tree + 0.1) < EPS:
            node.feature = largest.feature
            node.threshold = largest.threshold
            node.children = largest.children
            self.n_raised += 1
            self.prune(node, samples)

    @property
    def n_leaves(self):
        return sum(sum(leaf.counts) >= EPS for leaf in self.root.leaves())

    def proba(self, row, node=None):
        node = node or self.root
        own = np.array(node.counts) / sum(node.counts)
        if not node.children:
            return own
        if isnan(row[node.feature]):
            filled = [child for child in node.children if sum(child.counts) >= EPS]
            return sum(
                sum(child.counts) / sum(node.counts) * self.proba(row, child) for child in filled
            )
        child = node.children[self.branch(node, row[node.feature])]
        return self.proba(row, child) if sum(child.counts) >= EPS else own
