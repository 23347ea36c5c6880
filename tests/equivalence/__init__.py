"""Certification of source changes against a base commit. See `docs/revisions.md`."""
