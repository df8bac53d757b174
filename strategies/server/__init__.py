"""The Flower ServerApp, which drives a run's rounds under every engine.

Start with `app`, the entry point, and then `loop`, which advances all jobs together. A job trains
one model for one seed, and `job` has its steps. `transport` carries messages to simulated parties,
and `sites` to real ones. `folding` and `inquiry` call the analyses.
"""
