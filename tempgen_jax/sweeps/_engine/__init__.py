"""How to run it: from one trial to batches of compiled programs."""
