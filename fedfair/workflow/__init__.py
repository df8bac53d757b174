"""A run from its checks to its published tables."""
