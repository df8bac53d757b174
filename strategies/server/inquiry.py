"""An analysis's own questions to the parties, about a model whose seeds are all trained."""

from collections.abc import Callable, Mapping
from typing import Any

from fedfair.analyses.base import Analysis, TrainedJob
from fedfair.analyses.outputs import Inquired
from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Answer, Inquiry, Pooled
from fedfair.protocol.statistics import Packed
from fedfair.runs.checkpoints import Checkpoint


class Inquirer:
    """Runs an analysis's `inquire`, and is the `ask` that carries its questions to the parties."""

    def __init__(
        self, send: Callable[[Inquiry], dict[str, Answer]], parties: int, pooled: Pooled
    ) -> None:
        self._send, self.parties, self._pooled = send, parties, pooled
        self._answers: dict[str, Packed] = {}

    def run(self, analysis: Analysis, job: Job, seeds: list[Checkpoint]) -> Inquired:
        """Let the analysis inquire about `job`'s model, given each seed's final checkpoint."""
        trained = [
            TrainedJob(c.state.model if c.state else None, c.traces.get(analysis.name, {}))
            for c in seeds
        ]
        models: list[Array | None] = [each.model for each in trained]
        self._about = analysis.name, job, models
        return Inquired(_encoded(analysis.inquire(trained, self)), self._answers)

    def __call__(self, question: Any, own: Mapping[str, Any] | None = None) -> dict[str, Any]:
        self._answers = {}  # which may be as large as the next
        inquiry = Inquiry(*self._about, codec.encode(question), _encoded(own or {}), self._pooled)
        replies = (
            (party, reply) for party, answer in self._send(inquiry).items() for reply in answer
        )
        self._answers = {party: reply["inquiry"]["answer"] for party, reply in replies if reply}
        return {party: each.open() for party, each in self._answers.items()}


def _encoded(by_party: Mapping[str, Any]) -> dict[str, bytes]:
    return {party: codec.encode(each) for party, each in by_party.items()}
