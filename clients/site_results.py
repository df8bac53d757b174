"""A site's own page, tables and models, which it makes from what it never had to send."""

from fedfair import codec, wire
from fedfair.folder import RunFolder

from .party import Party
from .toolkit import Toolkit


def keep_assessments(folder: RunFolder, request: wire.Round, answer: wire.Answer) -> None:
    assert isinstance(answer, wire.Outcomes)
    for task, outcome in zip(request.tasks, answer.by_task, strict=True):
        if outcome.assessment:
            codec.save(folder.checkpoint(task.job), outcome.assessment)


def publish_own(
    folder: RunFolder, party: Party, toolkit: Toolkit, request: wire.Close, findings: wire.Findings
) -> None:
    # Imported here to spare every other round pandas and matplotlib.
    from fedfair.flower_interface import State
    from fedfair.publish import publish_site
    from fedfair.record import Record
    from fedfair.tables.evidence import Evidence

    name, records = party.holdings.name, {}
    for finished in request.models:
        record = Record(0, None if finished.model is None else State(finished.model))
        if folder.checkpoint(finished.job).exists():
            assessment = codec.read(folder.checkpoint(finished.job), wire.Assessment)
            record.assessments = {name: assessment}
        records[finished.job] = record
    evidence = Evidence(
        toolkit.experiment,
        toolkit.schema,
        toolkit.backend.layout,
        {name: party.introduce()},
        request.scalers,
        records,
        request.comparisons,
        {name: findings},
    )
    publish_site(evidence, folder)
