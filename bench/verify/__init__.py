"""Checking a results directory against its predictions, against reruns, and against another."""
