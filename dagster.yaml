# For `dagster dev` in this folder without DAGSTER_HOME. `scholartok ui` keeps its own in the home.
telemetry:
  enabled: false
nux:
  enabled: false
