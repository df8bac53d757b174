"""Differential privacy: a privacy budget, added to plain or secure aggregation.

The guarantee is that a site sends nearly the same for any two tables that differ in one row,
whether in that row's cells or in having it at all. So no count of rows is sent exactly.
"""
