"""The answers of an audit, each decided once from a run's tables and held as a typed record.

The report, the terminal and the card only put these records into words, so they cannot disagree.
Start with `evidence.Evidence`, the view of the tables that every answer is given. Then each module
answers one question:

- `served`: is any group worse served than by the baseline?
- `gap`: did joining widen or narrow the gap?
- `sources`: does one party record a group differently from the others?
- `remedy`: what fixes it? It chooses among the `trials`.
- `fitness`: is the model good enough for those answers to mean anything?

Wherever a function takes a `party`, `POOLED` stands for the whole federation.
"""
