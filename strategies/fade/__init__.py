"""FADE, or federated adversarial debiasing: train a model whose features hide each row's group.

Start with `strategy`, the server's side, and then `adversary`, the party's side. `probes` and
`probing` measure afterwards how much the features still reveal.
"""
