"""The steps of a run: checking its inputs, scheduling its jobs and publishing its results."""
