"""After FedAvg, each party narrows the gap that it cares about."""
