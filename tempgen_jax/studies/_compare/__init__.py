"""The comparison of a user's own series."""
