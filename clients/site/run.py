"""A real site. All that it must remember is on its disk, so it may be killed at any time."""

import hashlib
import re
from functools import cache, lru_cache

from flwr.app import ConfigRecord, Error, Message
from msgspec.structs import replace

from fedfair import __version__
from fedfair.base import codec
from fedfair.base.files import atomic
from fedfair.base.text import printable
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.datasets.site import site_table
from fedfair.deploy import consent, credentials
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.deploy.ledger import NOT_APPROVED, Ledger
from fedfair.deploy.own_terms import on_own_terms
from fedfair.errors import DivergenceError, Refusal
from fedfair.models.backends.device import Device, choose_device
from fedfair.party.budget import Budget
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol import messages
from fedfair.protocol.messages import Answer, Brief, Request
from fedfair.protocol.roster import key_fingerprint
from fedfair.protocol.sums import masked, occasion
from fedfair.runs.folder import RunFolder
from fedfair.runs.migration import upgrade_site_run
from fedfair.workflow.parts import Parts, fingerprints

from ..party import Party
from ..state import StateStore
from .results import keep_measurements, publish_own
from .scope import require_parts, require_within_study

NO_RUN = "the request is not part of a deployed run"


def answer_at_site(folder: SiteFolder, message: Message) -> Message:
    """Whatever goes wrong, its text stays here: it may quote a row."""
    ledger, name = Ledger(folder), folder.path.name
    try:
        name, (request, brief) = folder.settings().name, _opened(message)
        study = Experiment.model_validate_json(brief.experiment_json)
        if not consent.is_approved(folder, study, brief.run):
            said = f"Site '{name}' cannot take part: {NOT_APPROVED}"
            if consent.keep_waiting(folder, study):
                ledger.record_waiting()
            return Message(Error(messages.UNAPPROVED, said), reply_to=message)
        if isinstance(request.body, messages.Hello):
            _run.cache_clear()
        answer = _run(folder, codec.encode((brief, folder.settings()))).answer(request, ledger)
        if isinstance(request.body, messages.Close):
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
        self._name, self._run, self._folder = (
            settings.name,
            brief.run,
            RunFolder(site.run(brief.run)),
        )
        study = Experiment.model_validate_json(brief.experiment_json)
        self._secrets = _secrets(site, settings.name, study, brief.keys)
        experiment = on_own_terms(study, settings)
        fingerprints(experiment)  # which drops any older version of a part that this process holds
        upgrade_site_run(self._folder.path)
        table = self._read(experiment)
        device = Device() if experiment.score else choose_device(experiment.model, table.schema)
        self._parts = parts = Parts(Study(experiment, table.schema, True, device=device.name))
        require_parts(parts)
        budget = Budget(site.spent, brief.run, settings.cap)
        data = PartyData(self._name, table.parties[self._name], parts.study)
        self._party = Party(data, parts, cache(parts.method), budget)

    def answer(self, request: Request, ledger: Ledger) -> Answer:
        body, party, study = request.body, self._party, self._parts.study
        require_within_study(body, self._parts)
        body = replace(body, save=True) if isinstance(body, messages.Round) else body
        drafts = party.draft(
            body, StateStore(self._name, ConfigRecord(), self._folder.party_state(0))
        )
        keep_measurements(self._folder, study, body, drafts)
        if isinstance(body, messages.Close):
            publish_own(self._folder, party, self._parts, body, drafts)
        answer = party.gate.release(body, drafts)

        def masking(answer: Answer) -> Answer:
            ledger.pin_masks(when := occasion(request, self._name), answer)
            return masked(answer, self._name, self._secrets, when, len(study.experiment.sites))

        sent = party.gate.seal(answer, masking)
        ledger.record(self._run, study, body, answer)
        return sent

    def _read(self, experiment: Experiment) -> Federation:
        table = site_table(self._name, experiment)
        images = table.schema.images.digest.encode() if table.schema.images else b""
        digest = hashlib.sha256(codec.encode(table.parties[self._name]) + images).hexdigest()
        pinned = self._folder.path / "checkpoints" / "fingerprint.msgpack"
        if pinned.exists() and codec.read(pinned, str) != digest:
            raise Refusal(
                "its rows have changed since this run began, or are read otherwise by this "
                "release (see its changelog). Use a new --out"
            )
        if table.notes:  # they may quote a cell, so they stay at the site
            with atomic(self._folder.path / "reading.txt") as partial:
                partial.write_text("\n".join([*table.notes, ""]), encoding="utf-8")
        codec.save(pinned, digest)
        return table


@lru_cache(maxsize=1)
def _run(site: SiteFolder, told: bytes) -> SiteRun:
    return SiteRun(site, *codec.decode(told, tuple[Brief, SiteSettings]))


def _secrets(
    site: SiteFolder, name: str, study: Experiment, keys: dict[str, str]
) -> dict[str, bytes]:
    """With each peer. The coordinator passes the keys on, and the study vouches for them."""
    own = key_fingerprint(credentials.site_public_key(site.private_key).decode())
    given = {peer: key_fingerprint(key) for peer, key in keys.items()}
    for peer in (
        peer for peer in (*study.sites, *given) if given.get(peer) != study.sites.get(peer)
    ):
        raise Refusal(
            f"the key that it was sent for '{printable(peer)}' is not the one that it approved"
        )
    # Two peers with one key would have masks that cancel each other.
    if given.get(name) != own or len({*given.values()}) < len(given):
        raise Refusal("the study does not list each site with a key of its own")
    key = credentials.site_key(site.private_key)
    return {peer: credentials.shared_secret(key, keys[peer]) for peer in keys if peer != name}
