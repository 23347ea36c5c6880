"""Training support: the Trainer factory, early stopping and the Muon optimizer."""
