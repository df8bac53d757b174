"""A stand-in for a GPU, on which a misplaced tensor fails as it would on CUDA.

Its tensors are on PyTorch's `meta` device, which holds no values. So a dispatch mode keeps the
values of each in the CPU's memory, and runs every operation there. A whole audit can then run on
the card, and be compared with one on the CPU. It says nothing about CUDA's own kernels.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

CARD = "meta"
MIXED = "Expected all tensors to be on the same device"
# As on CUDA, these take their source, or their indices, from the CPU.
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Some of what the manual of `torch.use_deterministic_algorithms` lists as refused on CUDA.
NONDETERMINISTIC = {
    "_adaptive_avg_pool2d_backward",
    "_adaptive_avg_pool3d_backward",
    "adaptive_max_pool2d_backward",
    "avg_pool3d_backward",
    "cumsum",
    "grid_sampler_2d_backward",
    "nll_loss2d_forward",
    "reflection_pad1d_backward",
}


def _each(change, value):
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)(_each(change, part) for part in value)
    return value


def _over(storage, like):
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class Card(TorchDispatchMode):
    """Runs the card's operations, and counts them by name in `ran`."""

    def __init__(self):
        super().__init__()
        self.ran = Counter()

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # which spares the import of PyTorch's compiler

    def __torch_dispatch__(self, operation, _, given=(), named=None):
        named, tensors, name = named or {}, [], operation.overloadpacket.__name__
        _each(tensors.append, [given, list(named.values())])
        target = named.get("device")
        to_card = target.type == CARD if target else any(each.is_meta for each in tensors)
        if not (to_card or any(each.is_meta for each in tensors)):
            return operation(*given, **named)
        self.ran[name] += 1
        self._refuse(name, tensors)
        originals, storages = {}, {}

        def on_cpu(tensor):
            if not tensor.is_meta:
                return tensor
            storage = tensor.untyped_storage()
            assert hasattr(storage, "values"), f"{name} got a tensor that the card did not make"
            storages[storage.values._cdata] = storage
            values = _over(storage.values, tensor)
            originals[id(values)] = tensor, values
            return values

        def on_card(values):
            if id(values) in originals:  # it was changed in place
                tensor = originals[id(values)][0]
                if tensor.shape != values.shape:
                    with torch._C._DisableTorchDispatch():
                        tensor.as_strided_(values.shape, values.stride(), values.storage_offset())
                return tensor
            if not to_card or any(values is each for each in tensors):
                return values
            held = values.untyped_storage()
            if (storage := storages.get(held._cdata)) is None:
                storage = torch.UntypedStorage(held.nbytes(), device=CARD)
                storage.values = held
            return _over(storage, values)

        named = {key: _each(on_cpu, value) for key, value in named.items()}
        if target:
            named["device"] = torch.device("cpu")
        with _other_draws(torch.Tag.nondeterministic_seeded in operation.tags):
            return _each(on_card, operation(*_each(on_cpu, given), **named))

    def _refuse(self, name, tensors):
        copies = name in ("copy_", "_to_copy") or (name in INDEXING and tensors[0].is_meta)
        strays = [each for each in tensors if not each.is_meta and each.dim()]
        if strays and not copies and any(each.is_meta for each in tensors):
            raise RuntimeError(f"{MIXED}, but {name} got one on the CPU.")
        if name in NONDETERMINISTIC:
            assert torch.get_deterministic_debug_mode() == 2, f"{name} would have run, unnoticed"
            raise RuntimeError(f"{name} does not have a deterministic implementation, but you set")


@contextmanager
def _other_draws(is_random):
    """A GPU has a generator of its own, whose draws are not the CPU's and do not advance it."""
    if not is_random:
        yield
        return
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(torch.initial_seed() ^ 1)
        yield


@contextmanager
def mock_card():
    """Make the device `CARD` work for the block."""

    def new_tensor(like, data):  # PyTorch drops these values before any mode sees them
        return torch.tensor(data, dtype=like.dtype).to(like.device)

    with mock.patch.object(torch.Tensor, "new_tensor", new_tensor), Card() as card:
        yield card
