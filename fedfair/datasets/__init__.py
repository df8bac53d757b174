"""The sources that an experiment can name."""
