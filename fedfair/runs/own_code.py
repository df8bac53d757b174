"""Checks that a user's own code, which a stored model needs, is still as it was audited."""

from pathlib import Path

from fedfair.base.fingerprints import fingerprint, strategy_fingerprint
from fedfair.errors import InputError
from fedfair.runs.manifest import Manifest
from fedfair.runs.model_files import read_model


def require_unedited(manifest: Manifest, name: str, path: Path) -> None:
    """Raise an InputError if the model's network or post-processor was edited since the run.

    `name` is one of the run's models, and `path` is its file.
    """
    if was := manifest.get("code_fingerprint"):
        factory = manifest["config"]["model"]["factory"]
        _require_same(was, fingerprint(factory), factory)
    recipe = manifest.get("recipes", {}).get(name, {})
    if recipe.get("code") and read_model(path)[0].post:
        _require_same(recipe["code"], strategy_fingerprint(recipe["strategy"]), recipe["strategy"])


def _require_same(was: list[str], now: list[str], reference: str) -> None:
    """A network that is not found has no digests, and fails by name when it is loaded."""
    if now and not {*was} <= {*now}:
        raise InputError(
            f"The code of '{reference}' has changed since the run, so the model may no longer "
            "decide as it was audited. Restore that code, or audit again with a new --out."
        )
