"""Make PyTorch give the same bits each time on a GPU."""

import os
from functools import cache


@cache
def make_repeatable(name: str) -> None:
    """Turn on PyTorch's deterministic, full-precision algorithms if `name` is a GPU.

    A site must give the same answer when it is asked twice. This affects the whole process.
    """
    import torch

    if name.startswith("cuda"):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.use_deterministic_algorithms(True, warn_only=True)
