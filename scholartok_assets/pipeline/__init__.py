"""What goes on around the graph, without Dagster: before a run, after its release, and between runs."""
