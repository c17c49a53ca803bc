"""A corpus's `report.html`."""
