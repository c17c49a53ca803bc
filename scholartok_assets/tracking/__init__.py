"""MLflow: one experiment for each recipe, a parent run for each resolved recipe, and a child run for each candidate."""
