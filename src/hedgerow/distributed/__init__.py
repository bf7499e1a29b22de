"""Tables larger than one machine, on Dask. Only a Dask table or a sharded model imports this."""

from hedgerow.errors import needs

needs("distributed", "dask")
needs("dask.dataframe", "dask")
