"""Why a model has a gap, and what more data or a longer window would do."""
