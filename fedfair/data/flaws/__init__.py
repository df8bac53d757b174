"""Checks for mistakes in a table that would change an audit's answer without any error.

Each module looks for one kind, and they can be read in any order. `leaks`, for inputs that give the
label away, is a good first example. Where a check is sure, the table is mended or refused. Where it
is not, the user gets a note.
"""
