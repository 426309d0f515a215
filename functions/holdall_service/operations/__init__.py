"""The service's rules, in a folder for each subject. pyproject.toml says which may import which."""
