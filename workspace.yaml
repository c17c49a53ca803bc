load_from:
  - python_module:
      module_name: scholartok_assets.definitions
      location_name: scholartok
