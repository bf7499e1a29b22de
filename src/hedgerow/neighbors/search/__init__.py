"""Exact nearest-neighbour search over points. It knows nothing of voting.

Read ``exact`` first: it merges duplicate rows and chooses between the methods.

- Shared: ``metric`` (the distance), ``nearest`` (each query's heap of results),
  ``sorting``, and ``split_tree`` (an ordering that keeps nearby points together).
- For few columns: ``kdtree``, with ``candidates``.
- For many columns: the package ``quantized``, with the micro-kernels in ``simd``.
- For long lists, categories, and batches too small to repay a scan: ``sweep``, with ``blocks``.

``sparse`` searches sparse rows. ``radius`` answers radius queries with any but the sweep.
``filters`` searches only some rows, and ``points`` turns rows into directions or places.
"""
