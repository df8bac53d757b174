"""Try a site's table against a study, with no network, and show what it would send."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flwr.app import Context, Message
from msgspec import UNSET
from msgspec.structs import replace

from fedfair.base.files import cache_folder
from fedfair.base.registry import CLIENT_APP, load_object
from fedfair.base.text import counted, printable, suggest
from fedfair.config.experiment import Experiment
from fedfair.config.privacy import FEWEST_SITES
from fedfair.data.federation import Federation
from fedfair.deploy.at_site.ledger import Ledger, contents
from fedfair.deploy.at_site.overview import overview, weighing
from fedfair.deploy.at_site.site_limits import limits_in_words, tried
from fedfair.deploy.at_site.terms import in_words
from fedfair.deploy.consent import approved, as_sent
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.engines.grid import serve
from fedfair.errors import InputError
from fedfair.party.study import Study
from fedfair.party.weighing import with_final_weights
from fedfair.protocol import messages
from fedfair.protocol.magnitudes import compares_scales
from fedfair.protocol.messages import Answer, Hello, Scales
from fedfair.protocol.statistics import Packed
from fedfair.protocol.words import from_words
from fedfair.workflow.prepare import prepare

UNNAMED = "this site"
ALONE = {"rounds": 1, "without": [], "left": [], "start_from": None}  # a study at one site


def rehearse(
    study: Experiment, folder: SiteFolder, settings: SiteSettings, out: Path | None
) -> Iterator[str]:
    """The lines of `deploy check`, which runs one round with this site alone.

    Every number goes to `out`, as to a site's own log. The rows stay in memory.
    """
    earlier = approved(folder) if study.sites else []  # made-up keys would all seem changed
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
    yield in_words(study, earlier, settings.keep_verdict)
    yield limits_in_words(folder, settings)
    if not folder.table_file.exists():
        yield f"There is no {folder.table_file}, so the table must have the study's own columns."
    if study.data.source == "images":
        if settings.name == UNNAMED:
            raise InputError("Name the site. Its decoded images are kept only in its own folder.")
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield f"Decoded images are kept in {folder.cache}, where `join` uses them too."
    with _caching_in(folder.cache):
        account = folder.budget(cap=settings.cap) if settings.cap else None
        experiment, table = tried(folder, study, settings, account)
        rows = table.parties[settings.name]
        yield f"The table fits the study: {counted(len(rows.labels), 'row')}."
        yield from (printable(f"  - {note}") for note in table.notes)
        yield from weighing(rows, experiment.data)
        rows = with_final_weights(rows, experiment)
        rows = rows if rows.weights is UNSET else rows.take(rows.weights > 0)
        yield from overview(rows, table.schema, experiment.data, experiment.groups.min_rows)
        answers = _one_round(experiment, table, out)
    for how, abouts in contents(answers).items():
        yield f"{how}, a run would send these"
        yield from (f"  - {about}" for about in abouts)
    where = (
        f"{out / 'sent.log'} points to every number." if out else "--out DIR keeps every number."
    )
    yield f"Nothing was sent. {where}"


def _one_round(experiment: Experiment, table: Federation, out: Path | None) -> list[Answer]:
    experiment = experiment.model_copy(update=ALONE)
    app, answers = load_object(CLIENT_APP), list[Answer]()

    def recording(message: Message, context: Context) -> Message:
        request = messages.unpack_request(message.content)
        # Only real sites are asked this, so the rehearsal's server leaves it out.
        if isinstance(request.body, Hello) and compares_scales(experiment, table.schema):
            scales = messages.pack(replace(request, body=Scales()))
            recording(Message(scales, context.node_id, message.metadata.message_type), context)
        if not (reply := app(message, context)).has_error():
            (answer,) = messages.unpack_answers(reply.content).values()
            answers.append(answer := _unmasked(answer))
            if out:
                Ledger(SiteFolder(out)).record(
                    "check", Study(experiment, table.schema), request.body, answer
                )
        return reply

    with (
        tempfile.TemporaryDirectory() as scratch,
        prepare(experiment, scratch, lambda _: table, 1, False, in_memory=True) as plan,
    ):
        serve(str(plan.path), client_app=recording)
    return answers


@contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    before = cache_folder()
    os.environ["FEDFAIR_CACHE"] = str(folder)
    try:
        yield
    finally:
        os.environ["FEDFAIR_CACHE"] = str(before)


def _unmasked(answer: Answer) -> Answer:
    """With no peers, no mask was added."""

    def opened(each: Packed) -> Packed:
        return Packed.of(from_words(each.words, each.open())) if each.words else each

    return [
        {s: {k: opened(v) for k, v in named.items()} for s, named in reply.items()}
        for reply in answer
    ]
