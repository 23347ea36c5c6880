"""Resolving command-line arguments and users' files to models, data sets and studies."""
