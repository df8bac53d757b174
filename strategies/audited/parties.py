"""The parties of a user's own app: who they are, and the groups that they have between them."""

from logging import WARNING
from typing import Any

from flwr.app import Message, RecordDict
from flwr.common import log
from flwr.serverapp import Grid

from fedfair import __version__
from fedfair.base.text import listed
from fedfair.config.experiment import LOCAL_UPDATE, Experiment
from fedfair.config.loading import resolve
from fedfair.data.columns.cells import NO, YES, folded, meanings
from fedfair.data.rows import POOLED
from fedfair.errors import InputError
from fedfair.party.cuts import prevalences
from fedfair.protocol import apps, messages
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.messages import Answer, Pooled


class Parties:
    """The app's nodes, as the audit knows them, and its way of asking them questions."""

    def __init__(self, experiment: Experiment, timeout: float) -> None:
        self.experiment, self._timeout = experiment, timeout
        self.names: dict[int, str] = {}  # by node
        self.introductions: dict[int, Introduction] = {}  # of those that can be measured
        self.failures: dict[str, str] = {}  # the last cause, by party
        self.pooled = Pooled()
        self._greeted: set[int] = set()
        self._vocabularies: dict[int, apps.Vocabulary] = {}
        self._asked = experiment

    def greet(self, grid: Grid) -> None:
        """Nodes may join while the app is running."""
        self._grid, new = grid, set(grid.get_node_ids()) - self._greeted
        self._greeted |= new
        greetings = self._send(apps.Greet(), {node: {} for node in sorted(new)})
        for node, (name, answer) in greetings.items():
            if name in (POOLED, *self.names.values()):
                name = f"{name} (node {node})"
            self.names[node] = name
            if answer[0]["hello"]["greeting"].open().site:
                self.experiment = self.experiment.model_copy(update={"silos": True})

    def meet(self, records: dict[str, Any]) -> None:
        """Agree on labels and groups, once there is a model to measure."""
        new = [node for node in self.names if node not in self._vocabularies]
        if not (answers := self.ask(apps.Describe(), dict.fromkeys(new, records))):
            return
        self._vocabularies |= {n: a[0]["hello"]["vocabulary"].open() for n, a in answers.items()}
        self.experiment = resolve(self.experiment, self._agreed())
        answers = self.ask(apps.Introduce(), dict.fromkeys(self._vocabularies, records))
        self.introductions = {n: a[0]["hello"]["introduction"].open() for n, a in answers.items()}
        if self.introductions:
            self.pooled = Pooled({}, prevalences(self.introductions.values(), self.experiment))

    def ask(
        self, body: Any, records: dict[int, dict[str, Any]], rounds: int = 1
    ) -> dict[int, Answer]:
        """Each node's answer, in the order of their names. One that fails is left out."""
        found = self._send(body, records, rounds)
        return {node: found[node][1] for node in sorted(found, key=self.names.__getitem__)}

    def _send(
        self, body: Any, records: dict[int, dict[str, Any]], rounds: int = 1
    ) -> dict[int, tuple[str, Answer]]:
        request = apps.AppRequest(__version__, self.experiment.model_dump_json(), self.pooled, body)
        sent = [
            Message(RecordDict({**own, **messages.pack(request)}), node, apps.QUERY)
            for node, own in records.items()
        ]
        replies = self._grid.send_and_receive(sent, timeout=rounds * self._timeout) if sent else ()
        found, causes = {}, dict.fromkeys(records, "it did not answer")
        for reply in replies:
            node = reply.metadata.src_node_id
            if reply.has_content():
                (found[node],) = messages.unpack_answers(reply.content).items()
            elif reply.error.code == messages.PARTY_FAILED:
                causes[node] = str(reply.error.reason)
            elif isinstance(body, apps.Greet):
                causes[node] = "its ClientApp is not wrapped, as app = audited(app, measure)"
        for node in records.keys() - found:
            name = self.names.get(node, f"node {node}")
            self.failures[name] = causes[node].rstrip(".")
            log(WARNING, "fedfair could not measure %s: %s", name, causes[node])
        return found

    def _agreed(self) -> dict[str, Any]:
        asked, values = self._asked.data, dict[str, list[str]]()
        for node in sorted(self._vocabularies, key=self.names.__getitem__):
            for column, own in self._vocabularies[node].rows.items():
                values[column] = [*values.get(column, ()), *own]
        columns: dict[str, Any] = {
            name: _distinct(each) or "number" for name, each in values.items()
        }
        labels = _distinct(values[apps.LABEL])
        if {*map(folded, labels)} <= YES | NO and len(labels) < 2:
            columns[apps.LABEL] = ["0", "1"]
        sensitive = asked.sensitive or [name for name in values if name != apps.LABEL]
        if nameless := [
            name for name, kind in columns.items() if kind == "number" and name not in asked.bands
        ]:
            raise InputError(f"No party has enough rows of any value of {listed(nameless)}.")
        decides = all(each.decides for each in self._vocabularies.values())
        scale = asked.scales.get(apps.SCORE, "decision" if decides else "probability")
        scales = dict.fromkeys(self._asked.scores.values(), scale)
        agreed = {"data.columns": columns, "data.sensitive": sensitive, "data.scales": scales}
        has_classes = len(labels) > 2 and asked.predicted is None
        risks = scale in ("probability", "percent", "log-odds") and not has_classes
        agreed["strategies"] = [LOCAL_UPDATE] * risks
        return agreed | ({"metric": "accuracy_gap"} if has_classes else {})


def _distinct(texts: list[str]) -> list[str]:
    """One spelling of each value."""
    return sorted(dict(zip(meanings(texts), texts, strict=True)).values(), key=folded)
