"""C4.5 and ID3 written the slow, plain way from their published rules, to test against.

A table is a float array with NaN for gaps, and ``sizes[column]`` is 0 for a number or else the
number of categories. A set of cases is a list of (row, weight).
"""

from dataclasses import dataclass, field
from math import isnan, log2, sqrt
from statistics import NormalDist

import numpy as np

EPS = 1e-6


def f(x):
    return x * log2(x) if x >= EPS else 0.0


def information(counts):
    return f(sum(counts)) - sum(map(f, counts))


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
    column: int | None = None
    threshold: float = 0.0
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


class Naive:
    def __init__(
        self,
        X,
        y,
        sizes,
        weights=None,
        criterion="c45",
        min_cases=2,
        confidence=0.25,
        n_declared=None,
    ):
        self.X = X.tolist()
        self.y = y.tolist()
        self.sizes = sizes
        self.criterion = criterion
        self.least = min_cases
        self.n_classes, self.confidence = y.max() + 1, confidence and float(np.float32(confidence))
        self.n_declared, self.n_raised = n_declared or self.n_classes, 0
        cases = list(enumerate([1.0] * len(y) if weights is None else weights))
        self.many = 0.3 * sum(weight for _, weight in cases)
        self.root = self.grow(cases)
        if criterion == "c45":
            self.collapse(self.root)
            if confidence:
                self.prune(self.root, cases)

    def count(self, cases):
        counts = [0.0] * self.n_classes
        for row, weight in cases:
            counts[self.y[row]] += weight
        return counts

    def branch(self, node, value):
        return int(value) if self.sizes[node.column] else int(value > node.threshold)

    def deal(self, node, cases):
        parts = [[] for _ in range(self.sizes[node.column] or 2)]
        gaps = [case for case in cases if isnan(self.X[case[0]][node.column])]
        for row, weight in cases:
            if not isnan(self.X[row][node.column]):
                parts[self.branch(node, self.X[row][node.column])].append((row, weight))
        weights = [sum(weight for _, weight in part) for part in parts]
        shares = [weight / sum(weights) for weight in weights]
        return [
            part + [(row, w * share) for row, w in gaps if share > EPS]
            for part, share in zip(parts, shares, strict=True)
        ]

    def candidate(self, column, cases):
        """The gain, ratio and threshold of a column's test, or None."""
        c45, total = self.criterion == "c45", sum(weight for _, weight in cases)
        known = [case for case in cases if not isnan(self.X[case[0]][column])]
        values, counts = sorted({self.X[row][column] for row, _ in known}), self.count(known)

        def part(test):
            return self.count([case for case in known if test(self.X[case[0]][column])])

        def gain_of(parts):
            return (information(counts) - sum(map(information, parts))) / total

        if self.sizes[column]:
            parts, threshold = [part(value.__eq__) for value in values], 0.0
            if sum(self.least - sum(p) < EPS for p in parts) < 2:
                return None
            gain = gain_of(parts) if gain_of(parts) * sum(counts) >= EPS else 0.0
        else:
            side = (
                max(self.least, min(0.1 * sum(counts) / self.n_declared, 25)) if c45 else self.least
            )
            cuts = {
                place: [part(value.__ge__), part(value.__lt__)]
                for place, value in enumerate(values[:-1])
            }
            cuts = {
                place: parts for place, parts in cuts.items() if side - min(map(sum, parts)) < EPS
            }
            place, gain = running_best(
                ((place, gain_of(parts)) for place, parts in cuts.items()), 0.0 if c45 else -1.0
            )
            if place is None or (c45 and (gain := gain - log2(len(cuts)) / total) <= EPS):
                return None
            parts, threshold = cuts[place], (values[place] + values[place + 1]) / 2
            if c45:
                threshold = max(row[column] for row in self.X if row[column] <= threshold)
        split = f(total) - sum(f(sum(p)) for p in parts) - f(total - sum(counts))
        return gain, gain * total / split if split >= EPS else 0.0, threshold

    def grow(self, cases):
        node = Node(self.count(cases))
        if 2 * self.least - sum(node.counts) > EPS or errors(node.counts) < EPS:
            return node
        tests = {
            column: test
            for column in range(len(self.sizes))
            if (test := self.candidate(column, cases))
        }
        if self.criterion == "c45" and tests:
            gains = [
                test[0]
                for c, test in tests.items()
                if not self.sizes[c] or self.many - self.sizes[c] > EPS
            ]
            average = np.mean(gains or [test[0] for test in tests.values()])
            node.column = running_best(
                (c, test[1]) for c, test in tests.items() if test[0] >= average - 1e-3
            )[0]
        else:
            node.column = running_best(
                ((c, test[self.criterion != "gain"]) for c, test in tests.items()), -1.0
            )[0]
        if node.column is not None:
            node.threshold = tests[node.column][2]
            node.children = [self.grow(part) for part in self.deal(node, cases)]
        return node

    def collapse(self, node):
        if sum(errors(leaf.counts) for leaf in node.leaves()) >= errors(node.counts) - 1e-3:
            node.column, node.children = None, []
        for child in node.children:
            self.collapse(child)

    def extra(self, n, e):
        if self.confidence > 0.5:
            return 0
        if e < 1:
            base = n * (1 - self.confidence ** (1 / n))
            return base + e * (self.extra(n, 1) - base)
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
        return 0 if sum(counts) < EPS else errors(counts) + self.extra(sum(counts), errors(counts))

    def estimate_through(self, node, cases):
        if not node.children:
            return self.estimate(self.count(cases))
        return sum(map(self.estimate_through, node.children, self.deal(node, cases)))

    def prune(self, node, cases):
        node.counts = self.count(cases)
        if not node.children:
            return
        largest = node.children[0]
        for child, part in zip(node.children, self.deal(node, cases), strict=True):
            self.prune(child, part)
            largest = child if sum(largest.counts) - sum(child.counts) < EPS else largest
        as_leaf, as_branch = self.estimate(node.counts), self.estimate_through(largest, cases)
        as_tree = sum(self.estimate(leaf.counts) for leaf in node.leaves())
        if as_leaf - (as_tree + 0.1) < EPS and as_leaf - (as_branch + 0.1) < EPS:
            node.column, node.children = None, []
        elif as_branch - (as_tree + 0.1) < EPS:
            node.column = largest.column
            node.threshold = largest.threshold
            node.children = largest.children
            self.n_raised += 1
            self.prune(node, cases)

    @property
    def n_leaves(self):
        return sum(sum(leaf.counts) >= EPS for leaf in self.root.leaves())

    def proba(self, row, node=None):
        node = node or self.root
        own = np.array(node.counts) / sum(node.counts)
        if not node.children:
            return own
        if isnan(row[node.column]):
            filled = [child for child in node.children if sum(child.counts) >= EPS]
            return sum(
                sum(child.counts) / sum(node.counts) * self.proba(row, child) for child in filled
            )
        child = node.children[self.branch(node, row[node.column])]
        return self.proba(row, child) if sum(child.counts) >= EPS else own
