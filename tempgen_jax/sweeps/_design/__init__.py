"""What to run: the grid, its cells, their sources and their identities."""
