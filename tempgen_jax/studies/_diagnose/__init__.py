"""Why a TCN has a gap on a user's recording."""
