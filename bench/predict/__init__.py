"""Prediction with saved models, and the export of predictions and splits."""
