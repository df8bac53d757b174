"""Reads a file, or a folder of files, into a table of cells, before any column is interpreted.

Start with `files.read_table`, which picks a reader: `delimited` for CSV, or `statistical` for
Stata, SPSS and SAS. `packing` opens compressed files, `header` finds the row of headings, and
`translation` applies the settings that rename and recode columns. `folder` joins one file for each
party into a single table.
"""
