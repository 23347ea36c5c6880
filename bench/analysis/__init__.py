"""Statistics over records: significance tests, rankings and verdicts on claims."""
