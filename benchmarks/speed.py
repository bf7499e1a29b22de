"""Time hedgerow beside its peers, and check its answers: ``python benchmarks/speed.py``."""

import argparse
import json
from importlib.util import find_spec
from typing import Any

import neighbor_cases
import tree_cases
from measure import in_own_process, print_machine, print_row

CASES = tree_cases.CASES | neighbor_cases.CASES

_MODULES = {"xgboost": "xgboost", "LightGBM": "lightgbm", "faiss": "faiss", "intelex": "sklearnex"}


def _cell(figures: dict[str, Any]) -> str:
    seconds = figures["seconds"]
    time = f"{seconds * 1e6:.0f} µs" if seconds < 0.002 else f"{seconds:.3g} s"
    memory = f", {figures['megabytes']:.0f} MB" if "megabytes" in figures else ""
    return f"{time}{memory}, {figures['check']}"


def _chart(ratios: dict[str, tuple[float, str]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.28 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        list(ratios), [ratio for ratio, _ in ratios.values()], color="#0072B2", log=True
    )
    axes.bar_label(
        bars, [f"{ratio:.1f}× {who}" for ratio, who in ratios.values()], padding=3, fontsize=8
    )
    axes.axvline(1, color="#222222", linewidth=1)
    axes.set(
        xlabel="times as fast as the fastest peer", xlim=(0.05, 300), ylim=(len(ratios) - 0.4, -0.6)
    )
    axes.set_xticks(
        [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50], ["0.1", "0.2", "0.5", "1", "2", "5", "10", "20", "50"]
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="run only the cases with one of these in their names"
    )
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", help="draw the ratios to this file")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(CASES[options.one[0]][0](options.one[1])))
        return
    print_machine()
    print_row(["work", "hedgerow", "peers, and their time over hedgerow's"], heading=True)
    ratios = {}
    for name, (_, peers) in CASES.items():
        if options.words and not any(word in name for word in options.words):
            continue
        present = [
            who for who in peers if not options.alone and find_spec(_MODULES.get(who, "sklearn"))
        ]
        ours, *theirs = (
            in_own_process(__file__, "--one", name, who) for who in ("hedgerow", *present)
        )
        found = [
            (other["seconds"] / ours["seconds"], who, other)
            for who, other in zip(present, theirs, strict=True)
        ]
        print_row(
            [
                name,
                _cell(ours),
                "<br>".join(
                    f"**{ratio:.1f}×** {who}: {_cell(other)}" for ratio, who, other in found
                ),
            ]
        )
        if found and not name.startswith("other models"):
            ratios[name] = min(item[:2] for item in found)
    if options.chart:
        _chart(ratios, options.chart)


if __name__ == "__main__":
    main()
