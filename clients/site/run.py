"""How a real site handles a request: check it, answer it, mask the answer and log it.

All that the site must remember is on its disk, so it may be killed at any time.
"""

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
from fedfair.config.sequels import RUN_ID
from fedfair.data.flaws.scales import require_same_scales
from fedfair.deploy import consent
from fedfair.deploy.at_site.ledger import NOT_APPROVED, Ledger
from fedfair.deploy.at_site.site_limits import on_own_terms
from fedfair.deploy.at_site.site_rows import rows_for
from fedfair.deploy.at_site.unseen_rows import own_run
from fedfair.deploy.evaluation import has_second_part
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.deploy.site_file import in_force
from fedfair.errors import DamagedFileError, DivergenceError, InputError, Refusal
from fedfair.models.backends.device import Device, choose_device
from fedfair.models.frozen import features_on
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol import messages
from fedfair.protocol.messages import Answer, Body, Brief, Hello, Request, Scales, SignedKey
from fedfair.runs.fingerprint_file import save_fingerprints
from fedfair.runs.folder import AS_AUDITED, RunFolder
from fedfair.runs.migration import upgrade_site_run
from fedfair.workflow.earlier_rows import Inherited
from fedfair.workflow.parts import Parts, fingerprints

from ..party import Party
from ..state import StateStore
from .keys import erase_key, held_key, renew_key, require_approved_keys
from .record import StepRecord
from .results import keep_measurements, publish_own
from .scope import Scope
from .steps import choices, questions

NO_RUN = "the request is not part of a deployed run"
BEHIND = (
    "its folder lacks what it stored earlier in this run, as when it is restored from a backup. "
    "Put back the newer copy of runs/{run} and steps.sqlite there. Or go on without the site "
    "(--leave), or start again with a new --out"
)


def answer_at_site(folder: SiteFolder, message: Message) -> Message:
    """The site's reply to one message, or an error if it refuses or fails.

    The text of an unexpected exception stays in the site's errors.log, since it may quote a row.
    """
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
        if isinstance(request.body, Scales | Hello) and not request.run_keys:  # a start or a resume
            _run.cache_clear()
        answer = _run(folder, codec.encode((brief, _settings(folder)))).answer(request, ledger)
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


def _settings(folder: SiteFolder) -> SiteSettings:
    try:
        return in_force(folder, folder.settings())
    except InputError as error:
        raise Refusal(f"it cannot read its {folder.table_file.name}") from error


def _opened(message: Message) -> tuple[Request, Brief]:
    try:
        request = messages.unpack_request(message.content)
    except (KeyError, ValueError) as error:
        raise Refusal(NO_RUN) from error
    if request.version != __version__:
        raise Refusal(
            f"it has fedfair {__version__}, and the server has {printable(request.version)}"
        )
    if isinstance(request.plan, str) or not re.fullmatch(RUN_ID, request.plan.run):
        raise Refusal(NO_RUN)
    return request, request.plan


class SiteRun:
    """One run of an approved study at a site, whose rows stay in memory between requests."""

    def __init__(self, site: SiteFolder, brief: Brief, settings: SiteSettings) -> None:
        self._site, self._name, self._brief = site, settings.name, brief
        study, own = Experiment.model_validate_json(brief.experiment_json), site.run(brief.run)
        self._folder = RunFolder(own / AS_AUDITED if brief.as_audited else own)
        require_approved_keys(site, settings.name, study, brief)
        self._study_id, experiment = consent.study_id(study), on_own_terms(study, settings)
        code = fingerprints(experiment)  # which drops any older version of a part that is loaded
        upgrade_site_run(self._folder.path)
        self._evaluated = own_run(site, experiment) if experiment.evaluates else None
        if brief.as_audited and not (self._evaluated and has_second_part(self._evaluated, study)):
            raise Refusal("the request is no part of the study that it approved")
        self._pinned = self._folder.path / "checkpoints" / "fingerprint.msgpack"
        with features_on(experiment.model.device):
            self._rows, self._rows_digest = self._read(experiment)
        table, self._code = self._rows.federation, code
        self._has_fingerprints = bool(experiment.score)  # which needs none
        device = Device() if experiment.score else choose_device(experiment.model, table.schema)
        known = Study(experiment, table.schema, True, device=device.name, parties=[*study.sites])
        self._parts = parts = Parts(known)
        self._method = cache(parts.method)
        self._scope = Scope(parts, self._method)
        # Another study, code or release may ask otherwise. Only the site can bring one about.
        # A final model is no other study, since one approval may cover both.
        without_final = consent.study_id(study.model_copy(update={"final": False}))
        run = brief.run, brief.as_audited, without_final, code, __version__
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
        if steps := questions(body, parts, self._method):
            answer = self._record.answer(
                steps, choices(body, parts), lambda: self._work(body, ledger)
            )
        else:  # which binds the site to no rows yet
            answer = self._party.gate.release(body, self._draft(body))
        sent = key.mask(answer, request) if key else answer
        ledger.record(self._brief.run, parts.study, body, answer)
        return sent

    def _work(self, body: Body, ledger: Ledger) -> Answer:
        if isinstance(body, Hello) and body.usual:
            study, values = self._parts.study, self._party.data.rows.values
            require_same_scales(
                values, study.schema, body.usual, study.experiment.data, "other sites'"
            )
        try:
            drafts = self._draft(body)
        except Exception as error:
            if not self._party.gate.sends_drafts:
                # One row can make this fail, so nothing of that may reach the coordinator.
                ledger.record_unsent(error)
                drafts = []
            elif isinstance(error, DamagedFileError):
                raise Refusal(BEHIND.format(run=self._brief.run)) from error
            else:
                raise
        answer = self._party.gate.release(body, drafts)
        if not self._pinned.exists():  # only now, so that a site which refused may mend its table
            codec.save(self._pinned, self._rows_digest)
        # Before any model has learned from them, since the site may leave in the middle.
        if isinstance(body, messages.RoundRequest) and not self._has_fingerprints:
            self._keep_fingerprints(ledger)
        return answer

    def _draft(self, body: Body) -> list[Draft]:
        """With all that the site keeps of the request: its own model, measurements and page."""
        body = replace(body, save=True) if isinstance(body, messages.RoundRequest) else body
        store = StateStore(self._name, ConfigRecord(), self._folder.party_state(0))
        drafts = self._party.draft(body, store)
        keep_measurements(self._folder, self._parts.study, body, drafts)
        if isinstance(body, messages.Close):
            own = self._folder, self._party, self._parts
            publish_own(*own, body, drafts, self._code, self._evaluated)
        return drafts

    def _keep_fingerprints(self, ledger: Ledger) -> None:
        """They are for the site's own later use, so the run does not fail for them."""
        (table, lacking), self._has_fingerprints = self._rows, True
        try:
            save_fingerprints(self._folder, table, self._parts.experiment.data, True, lacking)
        except Exception as error:  # under a budget, no row may change whether the site answers
            said = "No fingerprints were kept, by which a later audit would know this run's rows"
            ledger.record_note([f"{said}: {error}"])

    def _read(self, experiment: Experiment) -> tuple[Inherited, str]:
        """The site's table and its digest, which must be that with which the run began."""
        rows = rows_for(self._site, self._name, experiment, self._brief.as_audited)
        table = rows.federation
        images = table.schema.images.digest.encode() if table.schema.images else b""
        own = replace(table.parties[self._name], folds=msgspec.UNSET)  # which seeds may be added to
        digest = hashlib.sha256(codec.encode(own) + images).hexdigest()
        if self._pinned.exists() and codec.read(self._pinned, str) != digest:
            raise Refusal(
                "its rows have changed since this run began, or are read otherwise by this "
                "release (see its changelog). Use a new --out"
            )
        if table.notes:  # they may quote a cell, so they stay at the site
            with atomic(self._folder.path / "reading.txt") as partial:
                partial.write_text("\n".join([*table.notes, ""]), encoding="utf-8")
            if experiment.mode.budget:  # the table has changed since it was found to fit
                Ledger(self._site).record_note(table.notes)
        return rows, digest


@lru_cache(maxsize=1)
def _run(site: SiteFolder, told: bytes) -> SiteRun:
    return SiteRun(site, *codec.decode(told, tuple[Brief, SiteSettings]))
