"""Utilities for all three packages: errors, atomic writes, hashes and source fingerprints."""
