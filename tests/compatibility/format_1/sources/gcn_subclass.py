"""A custom model that imports the module of a built-in model."""

from models import GCN


class ScaledLossGCN(GCN):
    def loss(self, outputs, y):
        return 0.5 * super().loss(outputs, y)
