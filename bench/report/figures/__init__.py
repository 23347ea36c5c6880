"""The report's Matplotlib figures."""
