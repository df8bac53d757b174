"""The backends, which train and score a model. Each implements `fedfair.models.base.Backend`.

Start with `select`, which chooses one. `logistic` is a good first example.

- Compiled with numba, for the built-in models on a table with a label of two values: `logistic`,
  and `kernel`, which rests on `inputs` and `lanes`. Both use `optimiser`.
- PyTorch, for everything else: `pytorch`. It wraps a module in a `network`, and trains one party at
  a time in `serial` or many at once in `batched`. `comparing` and `bounds` serve exact influence.
- For a GPU: `device` chooses and tries it, and `determinism` and `repeatable_forms` make it give
  the same results each time.
"""
