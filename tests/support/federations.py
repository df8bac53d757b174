"""Audits of the made-up federations whose right answers are known."""

import runpy

from support import ROOT, audit, audit_scores

_MAKERS = runpy.run_path(str(ROOT / "benchmarks" / "known_federations.py"))
scores, records = _MAKERS["scores"], _MAKERS["records"]


def audit_known_scores(table, **options):
    roles = {"label": "y", "sensitive": "g,h", "score": "joined", "baseline": "alone"}
    return audit_scores(table, **roles | {"strategy": None} | options)


def audit_records(table, set=None, **options):
    usual = {"label": "y", "sensitive": "g", "seeds": 5, "rounds": 8, "strategy": None}
    return audit(table, set, **usual | options)


def answer(result, question, attribute="g", model=None):
    """Its row of answers.csv."""
    about = {"model": model or result.strategies[0], "attribute": attribute, "question": question}
    (row,) = result.read("answers", **about).itertuples()
    return row
