"""Bounds over a whole class of models: by norms, by counting, and the paper's."""
