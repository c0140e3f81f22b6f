"""All that runs on Dask Distributed: the relays between nodes, and `pool.dask()`."""
