"""The implementations that the suite's models are timed against."""
