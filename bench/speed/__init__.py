"""The benchmarks of `bench speed`.

`runner` executes them in workers and returns the types in `results`, which `tables` formats. Only
the workers import torch, through `timing`, `growth`, `preparation` and `projection`.
"""
