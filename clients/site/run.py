"""A real site. All that it must remember is on its disk, so it may be killed at any time."""

import hashlib
import re
from functools import cache, lru_cache

import msgspec
from flwr.app import ConfigRecord, Error, Message
from msgspec.structs import replace

from fedfair import __version__
from fedfair.aggregation.gate import Draft
from fedfair.base import codec
from fedfair.base.files import atomic
from fedfair.base.text import printable
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.datasets.site import site_table
from fedfair.deploy import consent
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.deploy.ledger import NOT_APPROVED, Ledger
from fedfair.deploy.own_terms import on_own_terms
from fedfair.errors import DivergenceError, InputError, Refusal
from fedfair.models.backends.device import Device, choose_device
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol import messages
from fedfair.protocol.messages import Answer, Body, Brief, Request, SignedKey
from fedfair.runs.fingerprint_file import save_fingerprints
from fedfair.runs.folder import RunFolder
from fedfair.runs.migration import upgrade_site_run
from fedfair.workflow.parts import Parts, fingerprints

from ..party import Party
from ..state import StateStore
from .keys import erase_key, held_key, renew_key, require_approved_keys
from .record import StepRecord
from .results import keep_measurements, publish_own
from .scope import Scope
from .steps import choices, questions

NO_RUN = "the request is not part of a deployed run"


def answer_at_site(folder: SiteFolder, message: Message) -> Message:
    """Whatever goes wrong, its text stays here: it may quote a row."""
    ledger, name = Ledger(folder), folder.path.name
    try:
        name, (request, brief) = folder.settings().name, _opened(message)
        study = Experiment.model_validate_json(brief.experiment_json)
        if not consent.is_approved(folder, study, brief.run):
            erase_key(folder, brief.run)
            said = f"Site '{name}' cannot take part: {NOT_APPROVED}"
            if consent.keep_waiting(folder, study):
                ledger.record_waiting()
            return Message(Error(messages.UNAPPROVED, said), reply_to=message)
        if isinstance(request.body, messages.Hello) and not request.run_keys:  # a start or a resume
            _run.cache_clear()
        answer = _run(folder, codec.encode((brief, folder.settings()))).answer(request, ledger)
        if isinstance(answer, SignedKey):
            offer = msgspec.json.encode(answer).decode()
            ledger.record_key(brief.run, offer)
            return Message(Error(messages.NEW_KEY, offer), reply_to=message)
        if isinstance(request.body, messages.Close):
            erase_key(folder, brief.run)
            _run.cache_clear()
        return Message(messages.pack({name: answer}), reply_to=message)
    except Exception as error:
        if isinstance(error, Refusal):
            reply = Error(messages.SITE_REFUSED, f"Site '{name}' cannot take part: {error}.")
        elif isinstance(error, DivergenceError):
            reply = Error(messages.PARTY_FAILED, str(error))
        else:
            reply = Error(
                messages.PARTY_FAILED, f"Site '{name}' failed. Its errors.log has the cause."
            )
        ledger.record_error(str(reply.reason), error)
        return Message(reply, reply_to=message)


def _opened(message: Message) -> tuple[Request, Brief]:
    try:
        request = messages.unpack_request(message.content)
    except (KeyError, ValueError) as error:
        raise Refusal(NO_RUN) from error
    if request.version != __version__:
        raise Refusal(
            f"it has fedfair {__version__}, and the server has {printable(request.version)}"
        )
    if isinstance(request.plan, str) or not re.fullmatch(r"[a-z0-9-]{1,60}", request.plan.run):
        raise Refusal(NO_RUN)
    return request, request.plan


class SiteRun:
    """An approved study's rows and parts, which stay in memory from request to request."""

    def __init__(self, site: SiteFolder, brief: Brief, settings: SiteSettings) -> None:
        self._site, self._name, self._brief = site, settings.name, brief
        self._folder = RunFolder(site.run(brief.run))
        study = Experiment.model_validate_json(brief.experiment_json)
        require_approved_keys(site, settings.name, study, brief)
        self._study_id, experiment = consent.study_id(study), on_own_terms(study, settings)
        code = fingerprints(experiment)  # which drops any older version of a part that is loaded
        upgrade_site_run(self._folder.path)
        self._pinned = self._folder.path / "checkpoints" / "fingerprint.msgpack"
        table, self._rows_digest = self._read(experiment)
        self._table, self._code = table, code
        device = Device() if experiment.score else choose_device(experiment.model, table.schema)
        self._parts = parts = Parts(Study(experiment, table.schema, True, device=device.name))
        self._method = cache(parts.method)
        self._scope = Scope(parts, self._method)
        # Another study, code or release may ask otherwise. Only the site can bring one about.
        run = brief.run, self._study_id, code, __version__
        self._record = StepRecord(site.path / "steps.sqlite", run, (settings, self._rows_digest))
        budget = site.budget(brief.run, settings.cap)
        data = PartyData(self._name, table.parties[self._name], parts.study)
        self._party = Party(data, parts, self._method, budget)

    def answer(self, request: Request, ledger: Ledger) -> Answer | SignedKey:
        """What to send: the answer, or a new key if the request's keys can give it no masks."""
        body, parts, key = request.body, self._parts, None
        self._scope.require(body)
        if self._party.gate.masks:
            key = held_key(self._site, self._brief.run)
            if not (key and key.agrees(self._study_id, request.run_keys)):
                return renew_key(self._site, self._name, self._study_id, self._brief)
        answer = self._record.answer(
            questions(body, parts, self._method),
            choices(body, parts),
            lambda: self._work(body, ledger),
        )
        sent = key.mask(answer, request) if key else answer
        ledger.record(self._brief.run, parts.study, body, answer)
        return sent

    def _work(self, body: Body, ledger: Ledger) -> Answer:
        try:
            drafts = self._draft(body)
        except Exception as error:
            if self._party.gate.sends_drafts:
                raise
            # One row can make this fail, so nothing of that may reach the coordinator.
            ledger.record_unsent(error)
            drafts = []
        answer = self._party.gate.release(body, drafts)
        if not self._pinned.exists():  # only now, so that a site which refused may mend its table
            codec.save(self._pinned, self._rows_digest)
        return answer

    def _draft(self, body: Body) -> list[Draft]:
        """With all that the site keeps of the request: its own model, measurements and page."""
        body = replace(body, save=True) if isinstance(body, messages.Round) else body
        store = StateStore(self._name, ConfigRecord(), self._folder.party_state(0))
        drafts = self._party.draft(body, store)
        keep_measurements(self._folder, self._parts.study, body, drafts)
        if isinstance(body, messages.Close):
            publish_own(self._folder, self._party, self._parts, body, drafts, self._code)
            if not self._parts.experiment.score:
                self._keep_fingerprints()
        return drafts

    def _keep_fingerprints(self) -> None:
        """They are for the site's own later use, so the run does not fail for them."""
        try:
            save_fingerprints(self._folder, self._table, self._parts.experiment.data, at_site=True)
        except (OSError, InputError) as error:
            Ledger(self._site).record_unsent(error)

    def _read(self, experiment: Experiment) -> tuple[Federation, str]:
        """The site's table and its digest, which must be that with which the run began."""
        table = site_table(self._name, experiment)
        images = table.schema.images.digest.encode() if table.schema.images else b""
        digest = hashlib.sha256(codec.encode(table.parties[self._name]) + images).hexdigest()
        if self._pinned.exists() and codec.read(self._pinned, str) != digest:
            raise Refusal(
                "its rows have changed since this run began, or are read otherwise by this "
                "release (see its changelog). Use a new --out"
            )
        if table.notes:  # they may quote a cell, so they stay at the site
            with atomic(self._folder.path / "reading.txt") as partial:
                partial.write_text("\n".join([*table.notes, ""]), encoding="utf-8")
            if experiment.mode.budget:  # the table has changed since it was found to fit
                Ledger(self._site).record_unread(table.notes)
        return table, digest


@lru_cache(maxsize=1)
def _run(site: SiteFolder, told: bytes) -> SiteRun:
    return SiteRun(site, *codec.decode(told, tuple[Brief, SiteSettings]))
