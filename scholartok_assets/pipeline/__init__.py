"""The steps, wired together for one run. Nothing here knows of Dagster or MLflow."""
