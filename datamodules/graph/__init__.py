"""Graph containers: packed arrays, sparsity patterns, batches and their loader."""
