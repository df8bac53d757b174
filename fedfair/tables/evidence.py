"""All that the server has when a run ends."""

from collections.abc import Iterator
from dataclasses import dataclass

from fedfair.config import Experiment
from fedfair.data.schema import Scaler, Schema
from fedfair.jobs import Job
from fedfair.models.layout import Layout
from fedfair.record import Record
from fedfair.wire import Assessment, Comparison, Findings, Introduction


@dataclass(frozen=True)
class Evidence:
    experiment: Experiment
    schema: Schema
    layout: Layout
    parties: dict[str, Introduction]
    scalers: dict[int, Scaler]
    records: dict[Job, Record]
    comparisons: list[Comparison]
    findings: dict[str, Findings]

    @property
    def attributes(self) -> list[str]:
        return [attribute.name for attribute in self.schema.attributes]

    @property
    def group_axes(self) -> dict[str, object]:
        return {"attribute": self.attributes, "group": range(self.schema.group_count)}

    def by_model(self) -> dict[str, list[Record]]:
        """The records of the audited models, in seed order."""
        models: dict[str, list[Record]] = {}
        for job, record in self.records.items():
            if job.audited:
                models.setdefault(job.model, []).append(record)
        return models

    def by_model_and_party(self) -> Iterator[tuple[str, dict[str, list[Assessment]]]]:
        """Each model's assessments by party, in seed order."""
        for model, records in self.by_model().items():
            yield model, {p: [r.assessments[p] for r in records] for p in records[0].assessments}
