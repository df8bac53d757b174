"""How a ServerApp, in whichever process, tells the command that started it how it is doing."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from fedfair.errors import InputError, RunError


class Progress(Struct, tag=True):
    exchanges: dict[str, tuple[int, int]]  # by job: done, and in all


class Round(Struct, tag=True):
    """A shared model after a round, as a callback is told of it."""

    model: str
    seed: int
    round: int
    figures: dict[str, float]  # such as `validation_loss`; an unknown one is left out


class Stage(Struct, tag=True):
    name: str


class Notice(Struct, tag=True):
    text: str


class Failure(Struct, tag=True):
    message: str
    bad_input: bool

    def error(self) -> Exception:
        return (InputError if self.bad_input else RunError)(self.message)


class Done(Struct, tag=True):
    report: str = ""


Entry = Progress | Round | Stage | Notice | Failure | Done


class Journal:
    """A file of JSON lines, which any number of processes append to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_to = 0

    def post(self, entry: Entry) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(b"\n" + msgspec.json.encode(entry) + b"\n")

    def news(self) -> list[Entry]:
        """The whole entries posted since this object last looked."""
        with self.path.open("a+b") as file:
            file.seek(self._read_to)
            lines = file.read().split(b"\n")[:-1]
        self._read_to += sum(len(line) + 1 for line in lines)
        entries = []
        for line in filter(None, lines):
            with suppress(msgspec.DecodeError):  # a full disk cut it short
                entries.append(msgspec.json.decode(line, type=Entry))
        return entries

    def raise_failure(self) -> None:
        for entry in self.news():
            if isinstance(entry, Failure):
                raise entry.error()
