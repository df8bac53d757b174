"""The analyses, which turn what parties measure into the tables of a run.

An analysis asks one question and has two halves. At each party it measures a model and returns a
`Statistic`, the only kind of thing that may leave a party. At the server it combines those
statistics into tables. Start with `base.Analysis`, which lists the steps, and then read
`quality/curves.py`, a short example.

- `people`: who is in each party's rows.
- `quality`: how well each model does, for everyone and for each group.
- `joining`: what joining the federation changed, compared with the baseline.
- `causes`: where a gap comes from.
- `rounds`: how the gaps and the loss moved during training.

Docstrings give an array's shape by naming its axes, as in (attribute, measure, group). The group
axis is padded to the length of the attribute that has the most groups. "With everyone last" means
that the attribute axis has one more entry, whose first group is all of the rows. Identifiers often
say `figure` for a measure, `cut` for a threshold and `said` for a model's outputs.
"""
