"""A user's own grid, read from a TOML file."""
