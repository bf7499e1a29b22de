"""Exact nearest-neighbour search over points. It knows nothing of voting.

Read ``exact`` first: it merges duplicate rows and chooses between the two methods.

- Shared by both: ``metric`` (the distance), ``nearest`` (each query's heap of results),
  ``sorting``, and ``split_tree`` (an ordering that keeps nearby points together).
- For few columns: ``kdtree``, with ``candidates``.
- For many columns: the package ``quantized``, with the micro-kernels in ``simd``.

``sparse`` searches sparse rows, and ``radius`` answers radius queries with any of the three.
``filters`` searches only some rows, and ``points`` turns rows into directions or places.
"""
