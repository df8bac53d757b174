"""A site's record of everything that it sends, written before it is sent."""

import re
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
import numpy as np

from fedfair.base.text import printable
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import Refusal
from fedfair.methods.recording import PREFIX
from fedfair.party.study import Study
from fedfair.protocol.messages import Answer, Body, Close, Hello, RoundRequest, Scales, Survey
from fedfair.protocol.statistics import KINDS, Mean, Packed
from fedfair.protocol.sums import SUMMED

FIELD = re.compile(rb'(?<=[{,])"\w+":')  # each starts a line; indenting would give every number one
SENT = re.compile(r"(?P<time>\S+ \S+)Z (?P<run>[a-z0-9-]+) (?P<stage>[\w -]+): .*\.json\)$")
NOT_APPROVED = "it has not approved the study."
MASKED, UNMASKED = "Masked", "In this site's name"


class Ledger:
    """Writes a site's sent.log and errors.log while it handles one request."""

    def __init__(self, folder: SiteFolder) -> None:
        self._folder, self._now = folder, datetime.now(UTC)

    def record(self, run: str, study: Study, body: Body, answer: Answer) -> None:
        """Log a reply: a line in sent.log, and a JSON file of its numbers before any mask."""
        path = self._folder.path / "sent" / run / f"{self._now:%Y%m%dT%H%M%S.%f}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        packed = (each for reply in answer for named in reply.values() for each in named.values())
        kinds = {KINDS[each.kind].__name__: KINDS[each.kind] for each in packed}
        key = {
            "attributes": {each.name: each.groups for each in study.schema.attributes},
            "columns": [column.name for column in study.schema.columns],
            "figures": study.metrics.columns,
            "metrics": study.metrics.names,
            "tasks": [(task.job, task.round) for task in getattr(body, "tasks", ())],
            "models": [job for job, _ in getattr(body, "models", ())],
            "statistics": {name: kind.describe() for name, kind in kinds.items()},
        }
        sent = [
            {
                f"{section}: {name}": {KINDS[each.kind].__name__: each.open()}
                for section, named in reply.items()
                for name, each in named.items()
            }
            for reply in answer
        ]
        record = msgspec.json.encode({"key": key, "sent": sent}, enc_hook=np.ndarray.tolist)
        path.write_bytes(FIELD.sub(rb"\n\g<0>", record))
        if isinstance(body, RoundRequest) and study.experiment.score:
            when = "measuring"
        elif isinstance(body, RoundRequest):
            when = f"after round {min(study.experiment.rounds, *(t.round for t in body.tasks))}"
        elif isinstance(body, Survey) and not body.models:
            when = "before training"
        else:
            stages = {Hello: "pre-flight", Scales: "pre-flight", Close: "closing"}
            when = stages.get(
                type(body), "measuring" if study.experiment.score else "after training"
            )
        said = [f"{how}: {' '.join(abouts)}" for how, abouts in contents([answer]).items()]
        said += ["All of it has the budget's noise."] * bool(said and study.experiment.mode.budget)
        what = f"{when}: {' '.join(said) or 'nothing'}"
        self._append("sent.log", f"{run} {what} ({path.relative_to(self._folder.path)})")

    def record_waiting(self) -> None:
        """Log that the site said only that it has not approved the study."""
        self._append("sent.log", f"only that {NOT_APPROVED}")

    def record_key(self, run: str, offer: str) -> None:
        """Log the public key that the site offers for a run's masks."""
        self._append("sent.log", f"{run} the public half of a new key for its masks: {offer}")

    def record_error(self, sent: str, error: Exception) -> None:
        """Log the sentence that was `sent`. The error's cause goes only to errors.log."""
        self._append("sent.log", f"error: {sent}")
        cause = (
            error.__cause__ or ""
            if isinstance(error, Refusal)
            else "".join(traceback.format_exception(error))
        )
        self._append("errors.log", str(cause or sent).rstrip())

    def record_unsent(self, error: Exception) -> None:
        """Log a failure of the site's own model or report, which a privacy budget keeps secret."""
        cause = "".join(traceback.format_exception(error)).rstrip()
        said = "The site's own model or page failed. The run goes on, and nobody is told."
        self._append("errors.log", f"{said}\n{cause}")

    def record_note(self, notes: Iterable[str]) -> None:
        """Write notes for the site's operator to errors.log. Nobody else is told of them."""
        self._append("errors.log", "\n".join(notes))

    def _append(self, name: str, text: str) -> None:
        with (self._folder.path / name).open("a", encoding="utf-8") as log:
            log.write(f"{self._now:%Y-%m-%d %H:%M:%S}Z {text}\n")


def last_sent(folder: SiteFolder) -> dict[str, str]:
    """By run, the latest first: when the site last answered it, and at which point."""
    log, found = folder.path / "sent.log", dict[str, str]()
    lines = log.read_text("utf-8", errors="replace").splitlines() if log.exists() else []
    for sent in filter(None, map(SENT.match, reversed(lines))):
        stage = "finished" if sent["stage"] == "closing" else f"last answered ({sent['stage']})"
        found.setdefault(sent["run"], f"{stage} at {sent['time']} UTC")
    return found


def last_error(folder: SiteFolder) -> str:
    """What the site last sent, if that was an error."""
    log = folder.path / "sent.log"
    lines = log.read_text("utf-8", errors="replace").splitlines() if log.exists() else []
    return "".join(line.partition("Z error: ")[2] for line in lines[-1:])


def contents(answers: Iterable[Answer]) -> dict[str, list[str]]:
    """By how they leave, a plain sentence for each kind of statistic in the answers."""
    found: dict[str, dict[str, None]] = {MASKED: {}, UNMASKED: {}}
    for answer in answers:
        sections = [each for reply in answer for each in reply.items()]
        beside_sums = any(section.endswith(SUMMED) for section, _ in sections)
        for section, named in sections:
            masked = section.endswith(SUMMED)
            abouts = (_about(name, each, masked, beside_sums) for name, each in named.items())
            found[MASKED if masked else UNMASKED] |= dict.fromkeys(abouts)
    return {how: list(abouts) for how, abouts in found.items() if abouts}


def _about(name: str, packed: Packed, masked: bool, beside_sums: bool) -> str:
    kind = KINDS[packed.kind]
    if kind is Mean and name.startswith(PREFIX):  # its docstring would say it is of many rows
        return printable(f"A number that the study's own code records as {name[len(PREFIX) :]!r}.")
    about = kind.describe()["about"] or "A statistic of the study's own code, with no description."
    if not masked and getattr(packed.open(), "kept", False):
        about = "Only that the site keeps its verdicts."
    elif not masked and beside_sums and "aside" in vars(kind):  # which may be less than the whole
        about = (kind.aside.__doc__ or about).partition("\n")[0]
    return about.replace("party", "site").replace("Parties", "Sites")
