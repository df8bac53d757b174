"""Turns a table's cells into values: numbers, categories, groups and labels.

Start with `inference`, which decides what each column holds, or `declared`, for columns that the
settings list. Then read `encoding`, which converts the cells accordingly. `labels`, `groups` and
`scores` read the columns that have those roles. The other modules each know one way in which people
write things, such as `dates`, or `numbers` with a decimal comma.
"""
