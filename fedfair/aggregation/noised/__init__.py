"""A privacy budget, around plain or secure aggregation.

Two tables are neighbours if they differ in one row of a site's file, in any of its cells. That row
may so join the rows that a study uses, or leave them, and no count of those is sent exactly.
"""
