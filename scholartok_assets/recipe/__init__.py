"""The recipe: its schema, how it is loaded, and what is known of well-known datasets."""
