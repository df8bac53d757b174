"""Write a finished run's models, tables and report."""

from dataclasses import replace

import pandas as pd

from fedfair.folder import RunFolder, describe
from fedfair.models.store import save_models
from fedfair.plan import Plan
from fedfair.results import Result, write_table
from fedfair.tables import comparison, influence, mechanism, performance, representation, verdicts
from fedfair.tables.evidence import Evidence


def publish(evidence: Evidence, plan: Plan) -> None:
    folder = plan.folder
    save_models(evidence, folder)
    tables = build_tables(evidence)
    for name, table in tables.items():
        write_table(folder.path / f"{name}.csv", table)
    folder.write_manifest(folder.read_manifest() | {"tables": list(tables)})
    if plan.report:
        from fedfair.report.page import write_report  # matplotlib is slow to import

        write_report(Result(folder.path), plan.workers)


def publish_site(evidence: Evidence, folder: RunFolder) -> None:
    """At a real site, from evidence in which it is the only party."""
    from fedfair.report.page import write_site_page

    (name,), experiment = evidence.parties, evidence.experiment
    save_models(evidence, folder)
    # A site without labels has no model of its own.
    scored = {job: record for job, record in evidence.records.items() if record.assessments}
    metrics = performance.metrics(replace(evidence, records=scored))
    tables = {
        "metrics": metrics,
        "verdicts": verdicts.verdicts(evidence, metrics),
        "groups": performance.groups(replace(evidence, records=scored)),
        "sources": influence.sources(evidence),
    }
    for title, table in tables.items():
        write_table(folder.path / f"{title}.csv", table[table["party"] == name])
    manifest = describe(experiment, evidence.schema, [name])
    folder.write_manifest(manifest | {"site": name, "tables": list(tables)})
    write_site_page(Result(folder.path))


def build_tables(evidence: Evidence) -> dict[str, pd.DataFrame]:
    metrics, groups = performance.metrics(evidence), performance.groups(evidence)
    pairs, disjoint = influence.influence(evidence), verdicts.disjoint(evidence)
    attributions = mechanism.attributions(evidence)
    judged = verdicts.verdicts(evidence, metrics)
    return {
        "metrics": metrics,
        "benefits": performance.benefits(metrics),
        "verdicts": judged,
        "comparison": comparison.comparison(metrics, judged),
        "repairs": comparison.repairs(evidence),
        "sweep": comparison.sweep(evidence),
        "groups": groups,
        "make_up": performance.make_up(evidence),
        "classes": performance.classes(evidence),
        "probes": representation.probes(evidence),
        "pictures": representation.pictures(evidence),
        "scores": performance.scores(evidence),
        "influence": pairs,
        "sources": influence.sources(evidence),
        "cumulative_influence": influence.cumulative_influence(evidence),
        "what_if": verdicts.what_if(evidence),
        "disjoint": disjoint,
        "correlations": verdicts.correlations(metrics, disjoint, pairs),
        "rounds": mechanism.rounds(evidence),
        "reliance": mechanism.reliance(evidence),
        "attributions": attributions,
        "attribution_spread": mechanism.attribution_spread(evidence),
        "proxies": mechanism.proxies(attributions, groups, evidence.schema),
        "scaling": mechanism.scaling(evidence),
    }
