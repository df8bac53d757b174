"""Turns a user's table into each party's rows of numbers, ready to train on.

Start with `table.load`, which runs the steps in order and returns a `federation.Federation`. Its
two main parts are a `schema.Schema`, which describes the columns, and each party's `rows.Rows`. A
model reads those rows as a `sample.Sample`.

- `reading`: from a file to a table of cells.
- `columns`: from cells to numbers, categories, groups and labels.
- `flaws`: checks for mistakes in a table that would change the answer.
- `parties`, `partitions`, `units` and `keys`: whose each row is.
- `rows`, `holdout` and `periods`: which rows are read, trained on and tested.
- `weights` and `censoring`: sampling weights, and people who are lost to follow-up.
- `fingerprints`, `recognition` and `inherited_split`: finding a run's rows in a later table.

Many functions share four arguments. `data` is the `data` section of the settings. `origin` is what
messages call the table, such as its path. `notes` is a list to which the function adds a sentence
for the user about each decision that it makes. `problems` collects errors, so that all can be
reported at once. A unit is a set of rows that belong together, such as one patient's visits.
"""
