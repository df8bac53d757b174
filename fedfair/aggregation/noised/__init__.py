"""A privacy budget, around plain or secure aggregation.

Two tables are neighbours if they differ in one row of a site's file: in any of its cells, or in
having it at all. So no count of rows is sent exactly.
"""
