"""Flaws in a table that would change the answer."""
