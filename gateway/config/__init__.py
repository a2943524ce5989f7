"""One YAML file, validated in full before anything starts."""
