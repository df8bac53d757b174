"""The sources of rows that `data.source` can name, and the readers of scores and of a site's table.

Start with `sources.federation_of`, which every simulated run calls. Each source is a module with a
function `load(frame, data)`, which takes an optional DataFrame and the `data` settings, and returns
a `Federation`. `demo` is a good first example. A user's own table is loaded by
`fedfair.data.table`.

- Built-in data: `demo`, `heart`, `tcga`, `acs`, `adult`, `celeba`, `isic`, `digits` and `office`.
- A user's data in other forms: `images`, `arrays` and `given`.
- Scores from an existing model: `scored`, with `score_reader`, `model_inputs` and `model_scores`.
- A real site's own table: `site`, and `site_by_row` under a privacy budget.
"""
