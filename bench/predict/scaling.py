"""Calibration of class probabilities by a temperature and a bias for each class.

For two classes this is Platt scaling (Platt, 1999).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from datamodules.graph.packed import Array

SMOOTHING = 1e-3
"""Added to each probability before the logarithm, since a forest can predict exactly 0."""
MIN_SLOPE = 0.01
"""A positive slope keeps the ranking of the rows."""


class ProbabilityScaler(NamedTuple):
    """p' = softmax(slope · log(p + `SMOOTHING`) + bias)."""

    slope: float
    bias: Array
    """[classes]"""

    @classmethod
    def fit(cls, probabilities: Array, labels: Array) -> Self:
        """Maximize the posterior, for [rows, classes] `probabilities` and [rows] class indices.

        The prior is a unit normal around the identity, so few rows change little.
        """
        logits, rows = np.log(probabilities + SMOOTHING), np.arange(len(labels))
        identity = np.r_[1.0, np.zeros(logits.shape[1])]

        def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
            log_p = log_softmax(parameters[0] * logits + parameters[1:], axis=1)
            errors, offset = np.exp(log_p), parameters - identity
            errors[rows, labels] -= 1
            gradient = np.r_[(errors * logits).sum(), errors.sum(0)] + offset
            return offset @ offset / 2 - log_p[rows, labels].sum(), gradient

        bounds = [(MIN_SLOPE, None), *[(None, None)] * logits.shape[1]]
        slope, *bias = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds).x
        return cls(slope, np.array(bias))

    def apply(self, probabilities: Array) -> Array:
        """Calibrate `probabilities`, whose last axis is the class."""
        return softmax(self.slope * np.log(probabilities + SMOOTHING) + self.bias, axis=-1)
