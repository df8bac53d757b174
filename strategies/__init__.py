"""The server's side of fedfair: the built-in strategies, and the Flower app that runs them.

Start with `fedavg`, the simplest strategy, which most others extend, and then `server`, which has
the round loop. `audited` audits a Flower app of the user's own.

- For parties whose data differ: `fedprox`, `scaffold`, `fednova`, `fedopt`, `mime`, `qffl` and
  `ditto`.
- To narrow a gap, or help the worst served group, during training: `reweigh_local`,
  `reweigh_global`, `fairfed`, `fairgrad`, `fedfb`, `fedminmax` and `fade`.
- To adjust the model after training: `local_update`, `no_harm`, `thresholds`, `logofair` and
  `scale_sensitive`.
- Shared arithmetic: `offsets` and `simplex`.
"""
