"""Gaps between groups, and how sure they are."""
