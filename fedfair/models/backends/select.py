"""Chooses between the compiled backends and PyTorch."""

from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Schema
from fedfair.models.base import Backend


def is_compiled(settings: ModelSettings, schema: Schema) -> bool:
    """Whether a compiled backend can serve: a built-in model, two classes and no pixels.

    It also needs settings that ask for neither PyTorch nor a GPU.
    """
    built_in = settings.factory is None and not (schema.classes or schema.pixels)
    return built_in and settings.backend == "auto" and settings.device in ("auto", "cpu")


def build_backend(settings: ModelSettings, schema: Schema, device: str = "cpu") -> Backend:
    """Make the backend for that model and schema. Only PyTorch uses `device`."""
    # Imported here because each takes seconds, and a run needs only one.
    if is_compiled(settings, schema):
        from fedfair.models.backends.kernel import KernelBackend
        from fedfair.models.backends.logistic import LogisticBackend

        if settings.kind == "logistic":
            return LogisticBackend(schema.width)

        return KernelBackend(schema.width, settings.hidden)
    from fedfair.models.backends.pytorch import TorchBackend

    return TorchBackend(settings, schema, device)
