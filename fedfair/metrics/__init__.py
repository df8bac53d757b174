"""The arithmetic of fairness: each group's measures, the gaps between them, and intervals.

In this package's names, a `figure` is one measure of a group, such as its sensitivity. A `cell` is
one entry of an array of counts. A unit is a row, or all the rows of one person.
"""
