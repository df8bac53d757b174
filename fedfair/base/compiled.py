"""How the loops that run for every party in every round are compiled."""

from numba import njit

# No fast-math: if LLVM may reorder sums, freshly compiled code and cached code round differently.
# Without the GIL, a site's heartbeat goes on while it trains.
compiled = njit(cache=True, error_model="numpy", nogil=True)
