"""The parts of the `strong` model."""
