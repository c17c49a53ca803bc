"""A release: a folder that is written once, never changed, and works wherever it is copied."""
