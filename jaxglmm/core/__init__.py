"""The kernels: one fit each, arrays in and named tuples out. `jit` and `vmap` them under float64."""
