"""Tuning: the same budget of trials for every model, on validation scores alone."""
