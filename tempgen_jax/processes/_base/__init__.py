"""The base class of processes, and what makes a subclass usable in a sweep."""
