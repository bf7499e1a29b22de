"""``drift``."""

from pathlib import Path

from hedgerow.cli.options import AsJson, Data, ReadingOptions
from hedgerow.cli.terminal import print_json

DRIFTED = 3
"""The exit status when a column that the model uses has drifted."""


def drift(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    as_json: AsJson = False,
    reading: ReadingOptions | None = None,
) -> int:
    """Compare new rows with the training rows. Exit with 3 if a column in use has drifted.

    Parameters
    ----------
    model
        A saved model.
    data
        A file, folder or pattern, or - for standard input. It is read in chunks.
    target
        The column of true answers, if there is one and its name differs from that in training.
    """
    from hedgerow.drift.measure import measure_chunks

    reading = reading or ReadingOptions()
    result = measure_chunks(reading.load(model), reading.chunks(data), target)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
    return DRIFTED if result.drifted_in_use else 0
