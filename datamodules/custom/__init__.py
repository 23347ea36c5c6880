"""Readers of users' data files, for training and for prediction."""
