"""What a study is, how one runs, and what several share."""
