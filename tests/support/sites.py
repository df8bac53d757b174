"""Real sites, with their keys, folders and approvals, but called in this process."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from flwr.app import Context, Message, RecordDict
from support import people

import fedfair
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.datasets.sources import agreed_schema, with_defaults
from fedfair.deploy import consent
from fedfair.deploy.at_site import site
from fedfair.deploy.folders import SITE_VARIABLE, SiteFolder, write_json
from fedfair.engines.grid import LocalGrid
from fedfair.protocol import messages as wire
from fedfair.protocol.roster import with_sites
from fedfair.runs.plan import Deployment
from fedfair.workflow.prepare import prepare
from fedfair_clients.app import app as client_app
from fedfair_clients.site import keys as run_keys
from fedfair_clients.site import run as site_run
from fedfair_strategies.server.app import app as server_app

SMALL_STUDY = """
data:
  party: site
  label: outcome
  sensitive: [sex]
  columns: {score: number, hours: number, ward: [east, north, west], sex: [f, m], outcome: [0, 1]}
model: {hidden: 8}
explain: {enabled: false}
"""
STUDY = f"""{SMALL_STUDY}rounds: 2
seeds: 1
"""


class Sites(LocalGrid):
    """Each has a folder under sites/. `received` has every exchange's requests and replies."""

    def __init__(self, table=None, study=STUDY):
        self.table = people((500, 420, 340)) if table is None else table
        self.folders = {
            n: SiteFolder(Path("sites", n).absolute()) for n in self.table.site.unique()
        }
        super().__init__(self._answer, len(self.folders))
        self._names, self.received = dict(zip(self.get_node_ids(), self.folders, strict=True)), []
        self._run_keys, self.away = {}, set()
        Path("study.yaml").write_text(study)
        for name, folder in self.folders.items():
            site.make_key(folder, name, Path(f"{name}.pub"))
            self.table[self.table.site == name].to_csv(f"{name}.csv", index=False)
            self.join(name)

    @property
    def keys(self):
        return {name: Path(f"{name}.pub").read_text() for name in self.folders}

    def join(self, name, floor=10, file=None, **own):
        settings = site.site_settings(name, Path(file or f"{name}.csv"), floor, {}, **own)
        write_json(self.folders[name].path / "site.json", settings)

    def study(self, settings=()):
        return with_sites(resolve("study.yaml", dict(settings, silos=True)), self.keys)

    def approve(self, settings=()):
        for folder in self.folders.values():
            consent.approve(folder, consent.as_sent(self.study(settings)))

    def audit(self, settings=(), out="run", approved=True, report=False):
        if approved:
            self.approve(settings)
        deployment = Deployment(self.keys, wait=0)
        with prepare(self.study(settings), out, report=report, deployment=deployment) as plan:
            server_app(self, Context(1, 1, {}, RecordDict(), {"plan": str(plan.path)}))
        return fedfair.load(out)

    def ask(self, body, settings=(), name="site-00", run="study-1", keys=None, nonce=b""):
        """One site's answer, or the reason of its error. The sites make keys if it needs them."""
        brief = self.brief(settings, run, keys) if run else "plan"
        if isinstance(body, wire.Hello):  # as at any resume, it reads its table again
            site_run._run.cache_clear()
        reply = self.send(name, brief, body, nonce, self._run_keys)
        if reply.has_error() and reply.error.code == wire.NEW_KEY:
            self._run_keys = self.new_keys(brief)
            reply = self.send(name, brief, body, nonce, self._run_keys)
        return reply.error.reason if reply.has_error() else wire.unpack_answers(reply.content)[name]

    def brief(self, settings=(), run="study-1", keys=None):
        study = with_defaults(
            study := self.study(settings), agreed_schema(study), len(self.folders)
        )
        return wire.Brief(run, study.model_dump_json(), keys or self.keys)

    def send(self, name, brief, body, nonce=b"", keys=()):
        """One site's reply, as a message."""
        request = wire.pack(wire.Request(fedfair.__version__, brief, body, nonce, dict(keys)))
        node = self.get_node_ids()[list(self.folders).index(name)]
        (reply,) = self.send_and_receive([Message(request, node, "query")])
        return reply

    def new_keys(self, brief):
        """Have every site make a key for the run, whether or not it approved the study."""
        study = consent.study_id(Experiment.model_validate_json(brief.experiment_json))
        return {
            n: run_keys.renew_key(folder, n, study, brief) for n, folder in self.folders.items()
        }

    def restart(self, name):
        """The site forgets all that is not on its disk."""
        site_run._run.cache_clear()
        for run in self.folders[name].path.glob("runs/*"):
            run_keys.erase_key(self.folders[name], run.name)

    def own(self, name, result):
        return fedfair.load(self.folders[name].run(result.manifest["run_id"]))

    def get_nodes(self):
        return [
            SimpleNamespace(name=n, node_id=at, last_activated_at="")
            for at, n in self._names.items()
            if n not in self.away
        ]

    def _answer(self, message, context):
        name = self._names[context.node_id]
        with patch.dict(os.environ, {SITE_VARIABLE: str(self.folders[name].path)}):
            reply = client_app(message, context)
        if reply.has_content():
            self.received.append(
                (name, wire.unpack_request(message.content), wire.packed(reply.content))
            )
        return reply


def logged(folder, run="*"):
    """From a site's own log: (section, kind, fields) of all that it sent, as under any mask."""
    for path in sorted(Path(folder).glob(f"sent/{run}/*.json")):
        for reply in json.loads(path.read_text())["sent"]:
            for name, statistic in reply.items():
                ((kind, fields),) = statistic.items()
                yield name.partition(":")[0], kind, fields


def telltales(folder, run="*"):
    """Bytes by which a site's own updates and counts would be known, in any form that they take."""
    found = set()
    for _, kind, fields in logged(folder, run):
        if kind in ("Share", "TrainedModel"):
            update = np.float32(fields["terms"]["model"] if kind == "Share" else fields["model"])[
                :4
            ]
            found |= {
                update.tobytes(),
                np.rint(update.astype(float) * 2**28).astype(np.int64).tobytes(),
            }
        elif kind == "Introduction":
            found |= {
                np.float64(fields["make_up"]).tobytes(),
                np.int64(fields["class_rows"]).tobytes(),
            }
        elif kind == "ModelComparison" and np.any(fields["moments"]["hits"]):
            found.add(np.float64(fields["moments"]["hits"]).ravel()[:8].tobytes())
    assert len(found) > 4
    return found
