"""A site's own report, tables and models, made from exact results that it does not send."""

from fedfair.aggregation.gate import Draft, released, whole
from fedfair.analyses.outputs import ByName, Inquired, RunOutputs
from fedfair.base import codec
from fedfair.config.experiment import Experiment
from fedfair.deploy.evaluation import has_second_part
from fedfair.party.introducing import introduction
from fedfair.party.study import Study
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Body, Close, Inquiry, RoundRequest
from fedfair.protocol.statistics import Packed, Statistic
from fedfair.runs.finished import FinishedRun
from fedfair.runs.folder import AS_AUDITED, CHANGES, RunFolder
from fedfair.workflow.model_use.stored_scores import digests
from fedfair.workflow.parts import Parts
from fedfair.workflow.publish import publish_site

from ..party import Party


def keep_measurements(folder: RunFolder, study: Study, request: Body, drafts: list[Draft]) -> None:
    """Store the site's final measurements with nothing withheld, for its own report."""
    rules = {"": whole(study)}
    if isinstance(request, Inquiry) and "inquiry" in drafts[0]:
        answer = released(drafts[0], rules).get("inquiry", {}).get("answer")
        codec.save(folder.inquiry(request.job, request.analysis), answer)
    for task, draft in (
        zip(request.tasks, drafts, strict=True) if isinstance(request, RoundRequest) else ()
    ):
        if task.final:
            measured = released({"measure": draft["measure"]}, rules).get("measure", {})
            codec.save(folder.checkpoint(task.job), measured)


def publish_own(
    folder: RunFolder,
    party: Party,
    parts: Parts,
    request: Close,
    drafts: list[Draft],
    code: dict[str, list[str]],
    evaluated: FinishedRun | None,
) -> None:
    """Write the site's report, from its stored measurements and the `drafts` of its last reply.

    For an evaluation, `evaluated` is the site's own earlier run, and a page of changes is written
    too.
    """
    name, measured, compared = party.data.name, {}, {}

    def own(found: dict[str, Statistic | None]) -> ByName:
        return {key: {name: Packed.of(each)} for key, each in found.items() if each}

    for (job, _), draft in zip(request.models, drafts, strict=True):
        kept = codec.read(folder.checkpoint(job), dict[str, Packed])
        measured[job] = {key: {name: each} for key, each in kept.items()} | own(draft["measure"])
        if "compare" in draft:
            compared[job] = own(draft["compare"])
    inquiries = {
        model: {
            analysis: Inquired(
                {name: finding}, {name: codec.read(folder.inquiry(Job(0, model), analysis), Packed)}
            )
            for analysis, finding in told.items()
            if finding
        }
        for model, told in codec.decode(
            request.own[name], dict[str, dict[str, bytes | None]]
        ).items()
    }
    found = RunOutputs(
        parts.study, [name], {name: introduction(party.data)}, {}, measured, compared, inquiries
    )
    publish_site(found, request, parts, folder, code)
    if evaluated:
        _publish_changes(folder, parts.experiment, evaluated)


def _publish_changes(folder: RunFolder, experiment: Experiment, evaluated: FinishedRun) -> None:
    """Once the last part of the evaluation is there, as `fedfair compare` would."""
    from fedfair.report.changes.page import compare  # which is slow to import

    as_audited = folder.path.name == AS_AUDITED
    models = digests(evaluated, experiment.score, as_audited)
    folder.write_manifest(folder.read_manifest() | {"evaluated": models})
    if as_audited or not has_second_part(evaluated, experiment):
        whole = folder.path.parent if as_audited else folder.path
        compare([evaluated, FinishedRun(whole)], whole / CHANGES, ["the study", "the evaluation"])
