"""The largest inputs that hedgerow takes. docs/tables.md states them for users."""

ROWS = 500_000_000
"""The most training rows on one machine. The grower packs a row's index into 30 bits."""

COLUMNS = 100_000
SPARSE_COLUMNS = 5_000_000
"""The most columns of a sparse matrix that a neighbours model is fitted on."""
CATEGORIES = 1_000_000
CLASSES = 10_000
SCORED_GROUPS = 500
"""The most groups that ``evaluate`` scores one by one."""

MODEL_BYTES = 32 << 30
"""The largest unpacked size of a model file."""

MODEL_HEADER_BYTES = 256 << 20
"""The largest unpacked size of the JSON part of a model file."""

MODEL_PACKED_BYTES = 64 << 20
MODEL_RATIO = 50
"""A part of a model file may unpack to ``MODEL_PACKED_BYTES``, or to this many times its size."""

WORKBOOK_BYTES = 4 << 30
"""The largest unpacked size of a workbook."""

GZIP_BYTES = 1 << 30
GZIP_RATIO = 500
"""A compressed file may unpack to ``GZIP_BYTES``, or to this many times its size if more."""

WEIGHT = 1e12
"""The largest weight of one row."""

EXPANDED_CELLS = 250_000_000
"""The most cells of a sparse matrix that an estimator makes dense."""

RADIUS_PAIRS = 100_000_000
"""The most neighbours that one radius query returns, at 16 bytes each."""
