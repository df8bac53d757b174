"""The `compiled` decorator: Numba's settings for loops that run for each party in each round."""

import sys
from importlib.util import find_spec

# numba looks for the library `coverage`, and would take a run folder of that name for it.
_folder = "coverage" not in sys.modules and (found := find_spec("coverage")) and not found.origin
if _folder:
    sys.modules["coverage"] = None  # type: ignore[assignment]
from numba import njit  # noqa: E402
from numba.typed import List as List  # noqa: E402

if _folder:
    del sys.modules["coverage"]

# No fast-math: if LLVM may reorder sums, freshly compiled code and cached code round differently.
# Without the GIL, a site's heartbeat goes on while it trains.
compiled = njit(cache=True, error_model="numpy", nogil=True)
