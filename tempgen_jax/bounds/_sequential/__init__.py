"""Bounds that follow a path step by step."""
