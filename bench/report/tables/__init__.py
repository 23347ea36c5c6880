"""Builders of the report's tables."""
