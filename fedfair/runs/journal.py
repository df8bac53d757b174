"""The journal: a file through which a run's server tells the command how the run is going.

The server may be in another process. It appends entries, and the command reads them to show
progress, call `on_round` and report a failure.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from fedfair.errors import InputError, RunError


class Progress(Struct, tag=True):
    """How far each job has got."""

    exchanges: dict[str, tuple[int, int]]  # by job: done, and in all


class Round(Struct, tag=True):
    """How a shared model stands after a round. `audit` passes one to its `on_round` function.

    The function is called on a thread of the process that began the audit, and training does not
    wait for it. Rounds of different models and seeds may arrive interleaved.

    Attributes:
        model: The model's name, such as `"fedavg"`.
        seed: The seed that is being trained.
        round: How many rounds of training the model has had, from 1.
        figures: The parties' mean `train_loss`, `train_accuracy`, `train_auroc`, `validation_loss`,
            `validation_accuracy` and `validation_auroc`, by those names. Any that is unknown is
            left out.
        recorded: The numbers that the method recorded in this round, by their names. A local
            rule's are means over the parties, weighted by their rows. If the strategy uses the same
            name, its number is the one given. Any that is not finite is left out.

    Example:
        >>> import fedfair
        >>> seen = []
        >>> result = fedfair.audit(
        ...     "demo", on_round=seen.append, rounds=2, seeds=1, workers=1, report=False,
        ...     progress=False,
        ... )
        >>> [each.round for each in seen if each.model == "fedavg"]
        [1, 2]
        >>> "validation_loss" in seen[0].figures
        True
    """

    model: str
    seed: int
    round: int
    figures: dict[str, float]
    recorded: dict[str, float] = {}


class Stage(Struct, tag=True):
    """The run has moved on to the step of this name."""

    name: str


class Notice(Struct, tag=True):
    """Something that the user should be told while the run goes on."""

    text: str


class Failure(Struct, tag=True):
    """The run has stopped, with this message."""

    message: str
    bad_input: bool

    def error(self) -> Exception:
        """The exception to raise for it in the command's own process."""
        return (InputError if self.bad_input else RunError)(self.message)


class Done(Struct, tag=True):
    """The run has finished."""

    report: str = ""


Entry = Progress | Round | Stage | Notice | Failure | Done


class Journal:
    """A file of JSON lines, which any number of processes append to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_to = 0

    def post(self, entry: Entry) -> None:
        """Append an entry in a single write, so that other processes' entries stay whole."""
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
        """Raise the error of the first `Failure` among the unread entries, if there is one."""
        for entry in self.news():
            if isinstance(entry, Failure):
                raise entry.error()
