"""Draws the order in which a party trains on its rows in each round."""

import numpy as np

from fedfair.base.arrays import Array, stream
from fedfair.party.context import PartyContext


class Batches:
    """Draws `times` epochs of a party's rows in each round, or that many batches of a `size`.

    They are the same for every model of a seed, which makes their comparison paired. So the latest
    round's are kept, for the next model that asks.
    """

    def __init__(self, seed: int, name: str, rows: int, times: int, size: int) -> None:
        self._keys, self._rows, self._times, self._size = ("batches", seed, name), rows, times, size
        self._round, self._order = -1, np.zeros(0, int)
        self._noise: np.random.Generator | int = 0  # the generator, until the seed is wanted

    @classmethod
    def of(cls, party: PartyContext, rows: int, times: int, size: int) -> "Batches":
        """The party's for its present seed, which are made once and cached."""
        given = party.seed, party.name, rows, times, size
        return party.data.kept(("batches", *given), lambda: cls(*given))

    def order(self, round_: int) -> Array:
        """The indices of that round's rows, batch after batch."""
        if round_ != self._round:
            rng, rows, size = stream(*self._keys, round_), self._rows, self._size
            each = [
                rng.choice(rows, size, False) if size else rng.permutation(rows)
                for _ in range(self._times)
            ]
            self._order = each[0] if len(each) == 1 else np.concatenate(each)
            self._round, self._noise = round_, rng
        return self._order

    def noise_seed(self, round_: int) -> int:
        """A seed for that round's dropout, which is drawn after its order."""
        self.order(round_)
        if not isinstance(self._noise, int):
            self._noise = int(self._noise.integers(2**63))
        return self._noise
