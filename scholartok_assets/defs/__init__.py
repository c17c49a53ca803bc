"""Assets, checks, jobs and schedules: the only importer of dagster."""
