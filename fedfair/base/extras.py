"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from fedfair.errors import InputError


def extra(module: str, name: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs the {name} extra: pip install '.[{name}]'.") from error
    except OSError as error:  # such as OpenMP's, which LightGBM's wheel does not bring
        raise InputError(f"{purpose} needs a system library that {module} uses: {error}") from error
