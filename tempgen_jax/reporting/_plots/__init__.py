"""The drawing behind `tg.plot` and the report."""
