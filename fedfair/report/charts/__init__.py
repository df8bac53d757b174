"""The report's charts, and their files. A chart is None if the run has nothing for it."""
