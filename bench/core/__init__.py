"""Runs, studies, their keys, and the training of one run."""
