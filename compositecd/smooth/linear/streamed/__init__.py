"""A linear model whose X is read in chunks: a large memory-mapped file, or a Dask array."""
