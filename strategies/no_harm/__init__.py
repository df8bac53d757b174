"""The `no-harm` strategy: after FedAvg, each party narrows the gap that it cares about.

Start with `strategy`. `repair` chooses a party's offsets, `guard` keeps those from widening its
other gaps, and `repairs` tabulates the result.
"""
