"""Accuracy and size with no tuning: ``python benchmarks/accuracy.py --uci FOLDER --tables FOLDER``.

docs/accuracy.md describes the folders. Each model is fitted on the training rows of each fold as
they stand, as the peers were.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from measure import print_row
from peers import PEERS, Peer, tuned_rate_tree
from scipy.stats import rankdata
from sklearn.metrics import d2_tweedie_score, r2_score, roc_auc_score

import hedgerow as hr

_FEWEST_ROWS = 30
"""Smaller tables are teaching examples."""
_MODELS = {
    "uci": ["TreeClassifier", "C45Classifier", "RuleClassifier", "KNNClassifier"],
    "rare": ["ScorecardClassifier", "TreeClassifier", "RuleClassifier", "KNNClassifier"],
    "numeric": ["ScorecardRegressor", "TreeRegressor", "LinearTreeRegressor", "KNNRegressor"],
}
_UCI_PEERS = {
    "C5.0 tree": ("c50_tree", "leaves"),
    "scikit-learn tree, `ccp_alpha` tuned": ("sklearn_tree_tuned", "leaves"),
    "C5.0 rules": ("c50_rules", "rules"),
    "Weka's PART": ("part", "rules"),
    "scikit-learn neighbours, k tuned": ("sklearn_knn_tuned", None),
}
_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
_FORMATS = {
    "accuracy": ".2%",
    "coverage": ".1%",
    "size": ".1f",
    "terms": ".1f",
    "levels": ".1f",
    "one leaf": ".0%",
}

Figures = dict[str, float]


def _folds(
    name: str, table: pa.Table, folds: np.ndarray, are_classes: bool
) -> Iterable[tuple[Any, pa.Table, Any]]:
    """For each fold: the fitted model, the held-out rows and their targets."""
    warnings.simplefilter("ignore")
    target = table.column_names[-1]
    for fold in np.unique(folds):
        held = table.filter(folds == fold)
        model = Peer(name, are_classes) if name in PEERS else getattr(hr, name)(n_jobs=1)
        model.fit(table.filter(folds != fold), target)
        yield model, held, np.array(held[target].to_pylist())


def _size(model: Any) -> float:
    if isinstance(model, Peer):
        return model.n_leaves
    size, unit = model.to_fitted().model.size
    return np.nan if unit == "neighbours" else size


def _classes(name: str, table: pa.Table, folds: np.ndarray) -> Figures:
    right, losses, aucs, sizes = [], [], [], []
    for model, held, truth in _folds(name, table, folds, True):
        probabilities, is_true = model.predict_proba(held), truth[:, None] == model.classes_
        right.append(model.predict(held) == truth)
        losses.append(-np.log((probabilities * is_true).sum(axis=1).clip(1e-6)))
        if len(model.classes_) == 2 and 0 < is_true[:, 1].mean() < 1:
            aucs.append(roc_auc_score(is_true[:, 1], probabilities[:, 1]))
        sizes.append(_size(model))
    shares = pd.Series(table.columns[-1].to_pylist()).value_counts(normalize=True)
    loss = np.concatenate(losses).mean()
    return {
        "accuracy": np.concatenate(right).mean(),
        "log-loss": loss,
        "auc": np.mean(aucs or [np.nan]),
        "skill": 1 + loss / (shares @ np.log(shares)),
        "size": np.mean(sizes),
        "one leaf": np.mean(np.array(sizes) == 1),
    }


def _readability(name: str, table: pa.Table, folds: np.ndarray) -> Figures:
    """Score a tree of two classes, with its depth and how well its folds' trees agree on ranks."""
    aucs, sizes, depths, ranks = [], [], [], []
    for model, held, truth in _folds(name, table, folds, True):
        aucs.append(roc_auc_score(truth == model.classes_[1], model.predict_proba(held)[:, 1]))
        sizes.append(_size(model))
        depths.append(model.tree_.depth)
        ranks.append(rankdata(model.predict_proba(table)[:, 1]))
    # A tree of one leaf has no ranking, and so agrees with no other.
    correlations = np.nan_to_num(np.corrcoef(ranks))[np.triu_indices(len(ranks), 1)]
    return {
        "auc": np.mean(aucs),
        "size": np.mean(sizes),
        "levels": np.mean(depths),
        "rank correlation": correlations.mean(),
    }


def _numbers(name: str, table: pa.Table, folds: np.ndarray) -> Figures:
    pairs, covered, sizes, terms = [], [], [], []
    for model, held, truth in _folds(name, table, folds, False):
        pairs.append([truth, model.predict(held)])
        if name not in PEERS:
            low, high = model.predict_interval(held, 0.9).T
            covered.append((low <= truth) & (truth <= high))
        sizes.append(_size(model))
        terms.append(np.mean(getattr(model, "n_terms_", np.nan)))
    return {
        "r2": r2_score(*np.hstack(pairs)),
        "size": np.mean(sizes),
        "terms": np.mean(terms),
        "coverage": np.concatenate(covered).mean() if covered else np.nan,
    }


def _score(measure: Callable[..., Figures], models: list[str], path: Path) -> list[dict[str, Any]]:
    if path.is_dir():
        table, folds = hr.read_table(path / "data.arff.gz"), np.loadtxt(path / "folds.txt")
    else:
        table = pq.read_table(path)
        table, folds = table.drop(["fold"]), table["fold"].to_numpy()
    return [
        {
            "table": path.stem,
            "model": name if name in PEERS else f"`{name}`",
            **measure(name, table, folds),
        }
        for name in models
    ]


def _run(measure: Callable[..., Figures], models: list[str], paths: list[Path]) -> pd.DataFrame:
    with ProcessPoolExecutor() as pool:
        found = pool.map(partial(_score, measure, models), paths)
        return pd.DataFrame([row for rows in found for row in rows])


def _print(figures: pd.DataFrame, columns: list[str], per_table: bool) -> None:
    def cell(name: str, value: float) -> str:
        return "" if np.isnan(value) else format(value, _FORMATS.get(name, ".4f"))

    print_row([f"mean of {figures['table'].nunique()} tables", *columns], heading=True)
    for model, rows in figures.groupby("model", sort=False):
        means = {
            name: np.exp(np.log(rows[name]).mean()) if "size" in name else rows[name].mean()
            for name in columns
        }
        print_row([model, *(cell(*item) for item in means.items())])
    print()
    if per_table:
        ours = figures[figures["model"].str.startswith("`")]
        print(ours.set_index(["table", "model"])[columns].round(3).to_string(), end="\n\n")


def uci(root: Path, models: list[str], per_table: bool) -> None:
    peers = pd.read_csv(root / "accuracy.csv", index_col="dataset").query(f"rows >= {_FEWEST_ROWS}")
    names = peers.sort_values("rows", ascending=False).index
    parts = [_run(_classes, models, [root / name for name in names])]
    for title, (key, unit) in _UCI_PEERS.items():
        sizes = peers[f"{key}_{unit}"] if unit else np.nan
        columns = {"model": title, "accuracy": peers[f"{key}_acc"], "size": sizes}
        parts.append(pd.DataFrame(columns).reset_index(names="table"))
    figures = pd.concat(parts, ignore_index=True)
    are_rules = figures["model"].str.contains("ule|PART")
    yardsticks = peers.loc[figures["table"], ["c50_rules_rules", "c50_tree_leaves"]].to_numpy()
    figures["size against C5.0"] = figures["size"] / np.where(are_rules, *yardsticks.T)
    _print(figures, ["accuracy", "size against C5.0", "log-loss"], per_table)


def uci_two_classes(root: Path, per_table: bool) -> None:
    """Score the scorecard on the tables of two classes, beside the tree and J48."""
    peers = pd.read_csv(root / "accuracy.csv").query(f"rows >= {_FEWEST_ROWS} and classes == 2")
    paths = [root / name for name in peers["dataset"]]
    ours = _run(_classes, ["ScorecardClassifier", "TreeClassifier"], paths)
    j48 = peers.rename(columns={"dataset": "table", "j48_acc": "accuracy", "j48_leaves": "size"})
    figures = pd.concat([ours, j48.assign(model="Weka's J48")], ignore_index=True)
    _print(figures, ["accuracy", "log-loss", "size"], per_table)


def real_tables(folder: Path, models: list[str], per_table: bool) -> None:
    are_classes = folder.name == "rare"
    ours = _run(_classes if are_classes else _numbers, models, sorted(folder.glob("*.parquet")))
    peers = pd.read_csv(folder / "peers.csv").rename(columns={"peer": "model", "leaves": "size"})
    columns = (
        ["auc", "skill", "size", "one leaf"] if are_classes else ["r2", "size", "terms", "coverage"]
    )
    _print(pd.concat([ours, peers], ignore_index=True), columns, per_table)


def readability(root: Path, per_table: bool) -> None:
    """Print the default tree's depth and stability, on the tables of two classes."""
    for pattern in "holdout/classes/*.parquet", "rare/*.parquet", "credit-cards.parquet":
        print(pattern)
        figures = _run(_readability, ["TreeClassifier"], sorted(root.glob(pattern)))
        _print(figures, ["auc", "size", "levels", "rank correlation"], per_table)


def holdout(root: Path, only: list[str] | None, per_table: bool) -> None:
    """Score the tables that nothing was tuned on. Their peers are fitted here, in the same way."""
    for folder, group, measure, columns in (
        ("classes", "rare", _classes, ["accuracy", "auc", "skill", "size"]),
        ("numbers", "numeric", _numbers, ["r2", "size", "coverage"]),
    ):
        ours = _MODELS[group] + (["C45Classifier"] if folder == "classes" else [])
        if models := [name for name in (*ours, *PEERS) if name in (only or [name])]:
            paths = sorted(root.glob(f"holdout/{folder}/*.parquet"))
            _print(_run(measure, models, paths), columns, per_table)


def _claims(name: str, path: Path, loss: str) -> dict[str, Any]:
    """Score a model by the share of the deviance that its pooled held-out rates save."""
    warnings.simplefilter("ignore")
    X = pd.read_parquet(path)
    folds = X.pop("fold").to_numpy()
    totals = X.pop(X.columns[-1]).to_numpy(float)
    has_exposure = "exposure" in X
    exposures = X.pop("exposure").to_numpy(float) if has_exposure else np.ones(len(X))
    rates = totals / exposures
    predicted, sizes = np.empty(len(X)), []
    for fold in np.unique(folds):
        train = folds != fold
        if name in PEERS:
            model = tuned_rate_tree(X[train], rates[train], exposures[train], _POWERS[loss])
            sizes.append(model[-1].get_n_leaves())
        else:
            model = getattr(hr, name.strip("`"))(loss=loss, n_jobs=1)
            model.fit(X[train], totals[train], exposure=exposures[train] if has_exposure else None)
            sizes.append(_size(model))
        predicted[~train] = model.predict(X[~train]).clip(1e-12)
    d2 = d2_tweedie_score(rates, predicted, sample_weight=exposures, power=_POWERS[loss])
    return {"table": path.stem, "model": name, "d2": d2, "size": np.mean(sizes)}


def claims(folder: Path, only: list[str] | None, per_table: bool) -> None:
    """Score counts and skewed amounts, each table under the loss that ``peers.csv`` names."""
    peers = pd.read_csv(folder / "peers.csv").rename(columns={"peer": "model"})
    losses = dict(zip(peers["table"], peers["loss"], strict=True))
    jobs = [
        (name, folder / f"{table}.parquet", loss)
        for name in ("`ScorecardRegressor`", "`TreeRegressor`", PEERS[0])
        if only is None or "claims" in only or name.strip("`") in only
        for table, loss in losses.items()
    ]
    with ProcessPoolExecutor() as pool:
        found = pd.DataFrame(pool.map(_claims, *zip(*jobs, strict=True)))
    _print(pd.concat([found, peers], ignore_index=True), ["d2", "size"], per_table)


def _constraint_cost(path: Path) -> tuple[Any, ...]:
    """A table's score: free, and with its clearest numeric trend, or three, made constraints."""
    warnings.simplefilter("ignore")
    X = pd.read_parquet(path)
    folds, y, are_classes = X.pop("fold"), X.pop(X.columns[-1]), path.parent.name == "rare"
    y = y == y.value_counts().idxmin() if are_classes else y
    truth, answers = y.to_numpy(float), np.empty((3, len(y)))
    for fold in folds.unique():
        train, held = folds != fold, folds == fold
        trends = X[train].select_dtypes("number").rank().corrwith(y[train].rank()).dropna()
        clearest = np.sign(trends[trends.abs().nlargest(3).index]).astype(int).to_dict()
        for index, monotone in enumerate((None, dict([*clearest.items()][:1]), clearest)):
            kind = hr.TreeClassifier if are_classes else hr.TreeRegressor
            model = kind(monotone=monotone, n_jobs=1).fit(X[train], y[train])
            found = model.predict_proba(X[held])[:, 1] if are_classes else model.predict(X[held])
            answers[index, held] = found
    parts = [(folds == fold).to_numpy() for fold in folds.unique()]
    scores = [
        np.mean([roc_auc_score(truth[rows], each[rows]) for rows in parts])
        if are_classes
        else r2_score(truth, each)
        for each in answers
    ]
    return "AUC" if are_classes else "R²", *scores


def constraints(root: Path) -> None:
    with ProcessPoolExecutor() as pool:
        found = list(
            pool.map(
                _constraint_cost,
                sorted([*root.glob("rare/*.parquet"), *root.glob("numeric/*.parquet")]),
            )
        )
    print_row(["mean", "free", "one constraint", "three"], heading=True)
    for measure, row in pd.DataFrame(found).groupby(0).mean().iterrows():
        print_row([measure, *(f"{score:.4f}" for score in row)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uci", type=Path, default=os.environ.get("HEDGEROW_UCI"))
    parser.add_argument("--tables", type=Path, default=os.environ.get("HEDGEROW_TABLES"))
    parser.add_argument("--only", nargs="+", help="run only these estimators, monotone or claims")
    parser.add_argument("--per-table", action="store_true", help="also print each table's figures")
    options = parser.parse_args()
    if options.tables:
        holdout(options.tables, options.only, options.per_table)
    for group, known in _MODELS.items():
        chosen = [name for name in known if name in (options.only or known)]
        if chosen and group == "uci" and options.uci:
            uci(options.uci, chosen, options.per_table)
        elif chosen and group != "uci" and options.tables:
            real_tables(options.tables / group, chosen, options.per_table)
    if options.uci and "ScorecardClassifier" in (options.only or ["ScorecardClassifier"]):
        uci_two_classes(options.uci, options.per_table)
    on_claims = {"claims", "ScorecardRegressor", "TreeRegressor"}
    if options.tables and on_claims & set(options.only or ["claims"]):
        claims(options.tables / "claims", options.only, options.per_table)
    if options.tables and "TreeClassifier" in (options.only or ["TreeClassifier"]):
        readability(options.tables, options.per_table)
    if options.tables and "monotone" in (options.only or ["monotone"]):
        constraints(options.tables)
