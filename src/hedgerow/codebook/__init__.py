"""The only place that decides what is a number, a date, a category or a missing value."""

from hedgerow.codebook.book import Codebook
from hedgerow.codebook.encode import Encoder
from hedgerow.codebook.frames.frame import Frame, as_frame
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.learn import Training, learn
from hedgerow.codebook.new_values import Tally

__all__ = ["Codebook", "Encoder", "Frame", "Hints", "Tally", "Training", "as_frame", "learn"]
