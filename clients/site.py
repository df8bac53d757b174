"""A real site. Each request comes to a new process, so all that it knows is on its disk."""

import hashlib
import json
import re

from flwr.app import ConfigRecord, Error, Message
from msgspec.structs import replace

from fedfair import __version__, codec, wire
from fedfair.config import Experiment
from fedfair.data.rows import Rows
from fedfair.data.schema import Schema
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.errors import DivergenceError, Refusal
from fedfair.folder import RunFolder
from fedfair.models.backend import build_backend

from .disclosure import disclose
from .holdings import Holdings
from .ledger import Ledger
from .memory import Memory
from .party import Party
from .site_results import keep_assessments, publish_own
from .toolkit import Toolkit
from .training import batch_size


def answer_at_site(folder: SiteFolder, message: Message) -> Message:
    """Whatever goes wrong, its text stays here: it may quote a row."""
    ledger, name = Ledger(folder), folder.path.name
    try:
        settings = folder.settings()
        name, request = settings.name, wire.unpack_request(message.content)
        if request.version != __version__:
            raise Refusal(f"it has fedfair {__version__}, and the server has {request.version}")
        if isinstance(request.plan, str) or not re.fullmatch(r"[a-z0-9-]{1,60}", request.plan.run):
            raise Refusal("the request is not part of a deployed run")
        run = SiteRun(folder, settings, request.plan)
        answer = run.answer(request.body)
        ledger.record(request.plan.run, run.schema, request.body, answer)
        return Message(wire.pack({name: answer}), reply_to=message)
    except Exception as error:
        if isinstance(error, Refusal):
            reply = Error(wire.SITE_REFUSED, f"Site '{name}' cannot take part: {error}.")
        elif isinstance(error, DivergenceError):
            reply = Error(wire.PARTY_FAILED, str(error))
        else:
            reply = Error(wire.PARTY_FAILED, f"Site '{name}' failed. Its errors.log has the cause.")
        ledger.record_error(str(reply.reason), error)
        return Message(reply, reply_to=message)


class SiteRun:
    schema: Schema  # once it has answered

    def __init__(self, site: SiteFolder, settings: SiteSettings, brief: wire.Brief) -> None:
        self._name, self._folder = settings.name, RunFolder(site.run(brief.run))
        self._site, self._cache = site, site.cached_rows(brief.run)
        asked = json.loads(brief.experiment_json)
        missing = {*asked["data"]["missing"], *settings.reading.get("missing", ())}
        asked["data"] |= settings.reading | {"path": settings.data, "missing": sorted(missing)}
        asked["groups"]["min_rows"] = max(asked["groups"]["min_rows"], settings.floor)
        self._experiment = Experiment.model_validate(asked | {"silos": True})

    def answer(self, body: wire.Hello | wire.Round | wire.Close) -> wire.Answer:
        experiment, hello = self._experiment, isinstance(body, wire.Hello)
        if hello or not self._cache.exists():
            self._read_rows()
        schema, rows = codec.read(self._cache, tuple[Schema, Rows])
        self.schema = schema
        toolkit = Toolkit(experiment, schema, build_backend(experiment.model, schema))
        holdings = Holdings(self._name, rows, experiment, schema)
        self._require_enough_rows(holdings, toolkit)
        party = Party(holdings, toolkit, self._folder.party_state(0))
        memory = Memory(self._name, ConfigRecord(), party.state_folder)
        answer = party.answer(
            replace(body, save=True) if isinstance(body, wire.Round) else body, memory
        )
        if isinstance(body, wire.Round):
            keep_assessments(self._folder, body, disclose(answer, experiment.groups.min_rows, None))
        if isinstance(body, wire.Close) and isinstance(answer, wire.Findings):
            publish_own(self._folder, party, toolkit, body, answer)
            self._cache.unlink()
        return party.disclosed(answer)

    def _read_rows(self) -> None:
        """Once a start or resume, since parsing the table for each round would be slow."""
        from fedfair.data.declared import declared_schema  # imports pandas
        from fedfair.data.site import site_rows

        self._site.forget_rows()
        rows = site_rows(self._name, self._experiment.data)
        digest = hashlib.sha256(codec.encode(rows)).hexdigest()
        pinned = self._folder.path / "checkpoints" / "fingerprint.msgpack"
        if pinned.exists() and codec.read(pinned, str) != digest:
            raise Refusal("its rows have changed since this run began. Use a new --out")
        codec.save(pinned, digest)
        codec.save(self._cache, (declared_schema(self._experiment.data), rows))

    def _require_enough_rows(self, holdings: Holdings, toolkit: Toolkit) -> None:
        """An update from a row or two would give them away."""
        floor, steps = self._experiment.groups.min_rows, self._experiment.training.local_steps
        rows = min(len(holdings.indices(seed, "train")) for seed in range(self._experiment.seeds))
        if min(rows, steps * batch_size(toolkit, rows) if steps else rows) < floor:
            raise Refusal(f"an update would rest on fewer than {floor} rows, which is its floor")
