"""The report's charts. Each function defines one, or returns None if the run has nothing for it."""
