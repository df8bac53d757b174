"""The `fedfair` command."""
