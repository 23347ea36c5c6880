"""The tensor operations and small modules that the models share, tuned for speed on a CPU."""
