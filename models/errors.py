"""Errors that training raises."""

FINGERPRINTED = False


class DivergenceError(ArithmeticError):
    """The loss or the predictions are not finite."""
