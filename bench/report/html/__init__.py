"""The self-contained page `report.html`."""
