"""From a YAML file, keywords or `--set` to one checked `Config`."""
