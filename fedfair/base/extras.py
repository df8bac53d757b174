"""Imports the optional libraries, and says how to install one that is missing."""

from importlib import import_module
from typing import Any

from fedfair.errors import InputError


def extra(module: str, name: str, purpose: str) -> Any:
    """Import an optional `module`, or raise an InputError that `purpose` needs the extra `name`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs the {name} extra: pip install '.[{name}]'.") from error
    except OSError as error:  # such as OpenMP's, which LightGBM's wheel does not bring
        raise InputError(f"{purpose} needs a system library that {module} uses: {error}") from error
