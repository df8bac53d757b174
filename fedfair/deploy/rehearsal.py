"""Try a site's table against a study, with no network, and show what it would send."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from flwr.app import Context, Message

from fedfair.base.registry import CLIENT_APP, load_object
from fedfair.base.text import counted, suggest
from fedfair.config.experiment import Experiment
from fedfair.config.privacy import FEWEST_SITES
from fedfair.deploy.consent import as_sent
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.deploy.ledger import Ledger, contents
from fedfair.deploy.own_terms import tried
from fedfair.deploy.terms import in_words
from fedfair.engines.grid import serve
from fedfair.errors import InputError
from fedfair.party.study import Study
from fedfair.protocol import messages
from fedfair.protocol.messages import Answer
from fedfair.protocol.statistics import Packed
from fedfair.protocol.words import from_words
from fedfair.workflow.prepare import prepare

UNNAMED = "this site"


def rehearse(study: Experiment, settings: SiteSettings, out: Path | None) -> Iterator[str]:
    """One round, with this site alone. Every number goes to `out`, as to a site's own log."""
    if not study.sites:
        yield f"The study lists no sites, so it is taken to have {FEWEST_SITES}."
        names = [settings.name, *(f"site {at + 1}" for at in range(1, FEWEST_SITES))]
        study = as_sent(
            study.model_copy(
                update={"sites": dict.fromkeys(study.data.parties or names, "no key yet")}
            )
        )
    if settings.name not in study.sites and settings.name != UNNAMED:
        raise InputError(
            f"The study has no site '{settings.name}'. {suggest(settings.name, study.sites)}"
        )
    yield in_words(study, keeps_verdict=settings.keep_verdict)
    experiment, table = tried(study, settings)
    experiment = experiment.model_copy(update={"rounds": 1, "without": []})
    yield f"The table fits the study: {counted(len(table.parties[settings.name].labels), 'row')}."
    yield from (f"  - {note}" for note in table.notes)
    app, kinds = load_object(CLIENT_APP), dict[str, str]()

    def recording(message: Message, context: Context) -> Message:
        if not (reply := app(message, context)).has_error():
            answer = _unmasked(messages.unpack_answers(reply.content)[settings.name])
            kinds.update(contents(answer))
            if out:
                body = messages.unpack_request(message.content).body
                Ledger(SiteFolder(out)).record(
                    "check", Study(experiment, table.schema), body, answer
                )
        return reply

    with (
        tempfile.TemporaryDirectory() as scratch,
        prepare(experiment, scratch, lambda _: table, 1, False) as plan,
    ):
        serve(str(plan.path), client_app=recording)
    yield "In a round on its own it would have sent these, in its own name unless masked"
    yield from (f"  - {name}: {about}" for name, about in kinds.items())
    where = (
        f"{out / 'sent.log'} points to every number." if out else "--out DIR keeps every number."
    )
    yield f"Nothing was sent. {where}"


def _unmasked(answer: Answer) -> Answer:
    """With no peers, no mask was added."""

    def opened(each: Packed) -> Packed:
        return Packed.of(from_words(each.words, each.open())) if each.words else each

    return [
        {s: {k: opened(v) for k, v in named.items()} for s, named in reply.items()}
        for reply in answer
    ]
