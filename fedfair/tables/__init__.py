"""The result tables, built from what the parties sent."""
