"""``demo``: two classic examples, computed afresh."""

from pathlib import Path
from typing import Any, Literal

from hedgerow.cli.options import Output, check_output
from hedgerow.cli.terminal import say
from hedgerow.errors import MissingToolError

_SAMPLES = 10


def demo(name: Literal["tennis", "digits"], /, *, output: Output = None) -> None:
    """Run a classic example: ID3 on Mitchell's tennis days, or neighbours on handwritten digits.

    Parameters
    ----------
    name
        The example to run.
    output
        The picture file to write. By default digits writes digits.png, if it can draw.
    """
    check_output(output)
    examples = {"tennis": _tennis, "digits": _digits}
    examples[name](output)


def _tennis(output: Path | None) -> None:
    import hedgerow as hr
    from hedgerow.explain.steps import step_text
    from hedgerow.io.text import aligned

    days = hr.load_example("tennis")
    model = hr.ID3Classifier().fit(days, "PlayTennis")
    rows = [list(day.values()) for day in days.to_pylist()]
    print(aligned([days.column_names, *rows], "<" * days.num_columns))
    print(f"\nAt the root, in bits:\n{step_text(model.working(days, max_depth=1).steps[0])}")
    print(f"\nThe ID3 tree:\n{model}")
    day = {"Outlook": "Sunny", "Temperature": "Hot", "Humidity": "High", "Wind": "Strong"}
    print(f"\nA new day: {', '.join(day.values())}\n{model.explain(day)}")
    if output:
        model.draw(output, X=day)
        say(f"Drew {output}.")


def _digits(output: Path | None) -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    import hedgerow as hr

    known, new, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=1)
    print(f"Handwritten digits of 8 by 8 pixels: {len(known):,} to learn from, {len(new)} to test.")
    print("Plain Euclidean distance, and uniform votes.\n")
    for k in (1, 3, 5, "auto"):
        model = hr.KNNClassifier(k, p=2, weights="uniform", scale="none", feature_weights="none")
        predicted = model.fit(known, labels).predict(new)
        if k == "auto":
            print(f"\nLeave-one-out cross-validation on the training digits picks k = {model.k_}.")
        right = int((predicted == truth).sum())
        print(f"k = {model.k_}: {right} of {len(new)} right ({right / len(new):.1%})")
    for title, digits in (("\npredicted", predicted), ("truth    ", truth)):
        print(title, *digits[: 2 * _SAMPLES])
    names = (Path(f"digits-{n}.png" if n > 1 else "digits.png") for n in range(1, 10_000))
    path = output or next(name for name in names if not name.exists())
    try:
        _draw_digits(model, known, labels, new, predicted, truth, path)
        say(f"Drew {path}.")
    except MissingToolError as error:
        if output:
            raise
        say(f"note: No picture was drawn. {error}")


def _draw_digits(
    model: Any, known: Any, labels: Any, new: Any, predicted: Any, truth: Any, path: Path
) -> None:
    from hedgerow.draw import charts

    def strip(panel: Any, title: str, images: list[tuple[Any, str]]) -> None:
        panel.suptitle(title)
        for axes, (pixels, caption) in zip(panel.subplots(1, len(images)), images, strict=True):
            axes.imshow(pixels.reshape(8, 8), cmap="gray_r")
            axes.set(xticks=[], yticks=[], xlabel=caption)

    figure = charts.new_figure(9, 7.5)
    top, middle, bottom = figure.subfigures(3, 1, height_ratios=[1, 2, 1.2])
    strip(
        top,
        "Ten test digits",
        [(new[row], f"said {predicted[row]}\ntruly {truth[row]}") for row in range(_SAMPLES)],
    )
    charts.k_chart(model.to_fitted().model, middle.subplots())
    distances, rows = model.kneighbors(new[:1], 7)
    near = [
        (known[row], f"a {labels[row]}\nat {far:.1f}")
        for far, row in zip(distances[0], rows[0], strict=True)
    ]
    strip(bottom, "A query, and its nearest training digits", [(new[0], "the query"), *near])
    charts.finished(figure, path)
