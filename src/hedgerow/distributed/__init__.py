"""Training and prediction on a Dask cluster, for tables that are larger than one machine.

This package is imported only for a Dask table or a sharded model.
"""

from hedgerow.errors import needs

needs("distributed", "dask")
needs("dask.dataframe", "dask")
