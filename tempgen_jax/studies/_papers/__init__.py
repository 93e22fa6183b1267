"""Reproductions of papers and textbook results, apart from the tools for a user's own data."""
