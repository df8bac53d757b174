"""The report: what it says for each verdict, and that users' names stay text."""

import html
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import audit, people

import fedfair
from fedfair.data.rows import POOLED
from fedfair.report.answers.gap import gap as gap_answer
from fedfair.report.answers.sources import sources as sources_answer
from fedfair.report.answers.together import answers
from fedfair.report.charts import benefit, influence
from fedfair.report.charts.figures import CHARTS
from fedfair.report.pages.parties import party_pages
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.summary import summary
from fedfair.report.terminal import print_summary
from fedfair.report.view import report_views

SCRIPT, SYMBOLS, ONE_GROUP, TINY = "<script>alert(1)</script>", "a_b & 50% $x^$", "=cmd", "../北京"
SIZES = {SCRIPT: 500, SYMBOLS: 500, "_clinic": 500, ONE_GROUP: 200, TINY: 8}


def run(sizes, out, **options):
    random = np.random.default_rng(0)
    site = np.repeat(list(sizes), list(sizes.values()))
    male = (random.random(len(site)) < 0.5) & (site != ONE_GROUP)
    score, noise = random.normal(size=(2, len(site)))
    table = pd.DataFrame({"site": site, "sex": np.where(male, "<i>m", "_f"), "score": score})
    table["hired"] = (score + male + noise > 0.5).astype(int)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        columns = {"party": "site", "label": "hired", "sensitive": "sex"}
        return fedfair.audit(table, **columns, rounds=3, workers=1, out=out, **options)


@pytest.fixture(scope="module")
def result(tmp_path_factory, draw_figures):
    with draw_figures():
        options = {"seeds": 2, "influence": "gradient", "metric": "dp_gap", "strategy": "fedavg"}
        return run(SIZES, tmp_path_factory.mktemp("report") / "run", **options)


@pytest.fixture
def view(result):
    """On a copy of the tables, which a test may edit."""
    return report_views(fedfair.load(result.path))[0]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data * (self.lasttag != "script")


def edit(table, where, **values):
    chosen = (table[list(where)] == pd.Series(where)).all(axis=1)
    for column, value in values.items():
        table.loc[chosen, column] = value


def set_verdicts(view, overall, **values):
    """The headline gap gets this verdict, at every cut and within parties. All else is unclear."""
    verdicts = view.result.verdicts
    verdicts["verdict"], verdicts["noise_floor"], verdicts["reason"] = "unclear", 0.0, ""
    verdicts["p_value"] = 1e-6
    view.result.rounds[["train_loss", "validation_loss"]] = 1.0  # as if it had converged
    for table in (view.result.cuts, view.result.within_parties):
        table["verdict"], table["p_value"] = overall, 1e-6
    edit(verdicts, {"party": POOLED, "metric": "dp_gap"}, verdict=overall, **values)
    return verdicts


def test_names_stay_text_in_html(result):
    page = Page(result.report)
    assert "i" not in page.tags and SCRIPT not in result.report.read_text()
    assert all(name in page.text for name in [*SIZES, "<i>m"])


def test_each_chart_has_its_files_which_keep_names(result, view):
    made = {name: chart for name, make in CHARTS.items() if (chart := make(view))}
    assert len(made) > 12
    for name, chart in made.items():
        stem = result.path / "figures" / f"sex-{name}"
        drawn = ElementTree.parse(stem.with_suffix(".svg"))
        assert not any(node.tag.endswith("script") for node in drawn.iter())
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(stem.with_suffix(".csv"))) == len(chart.rows) > 0
    text = "".join(ElementTree.parse(result.path / "figures/sex-make-up.svg").getroot().itertext())
    assert all(name in text for name in (SYMBOLS, "_f", "<i>m"))


def test_no_trend_is_drawn_through_two_parties():
    view = report_views(run({"a": 300, "b": 300}, "run", seeds=1, report=False))[0]
    assert benefit.by_party(view) and not benefit.against_bias(view)
    assert not influence.against_bias(view) and not benefit.spread(view)


def test_the_influence_charts_table_is_in_its_own_units(result, view):
    felt = result.read("influence", source=SCRIPT, target="_clinic", metric="dp_gap")
    shown = influence.matrix(view).table.set_index([influence.SOURCE, influence.TARGET])
    assert shown.loc[SCRIPT, "_clinic"].item() == pytest.approx(100 * felt.influence.mean() / 3)


def test_names_stay_text_in_latex(result):
    assert r"a\_b \& 50\% \$x\textasciicircum{}\$ &" in (
        result.path / "figures" / "sex-parties.tex"
    ).read_text(encoding="utf-8")
    latex = DisplayTable("t", "two\nlines", "", ["h"], [[r"\input{x}"], ["[1]"]]).latex()
    assert latex.startswith("% two lines.")
    assert "\n\\textbackslash{}input\\{x\\} \\\\\n{[}1] \\\\\n" in latex


def test_a_party_page_holds_nothing_of_another_party(result):
    pages = [Page(path) for path in (result.path / "parties").iterdir()]
    named = [[name for name in SIZES if name in page.text] for page in pages]
    assert sorted(named) == sorted([name] for name in SIZES)
    assert not any(page.tags & {"script", "svg", "img"} for page in pages)


def test_a_party_with_one_group_is_told_why_it_has_no_verdict(view):
    (section,) = next(page for page in party_pages([view]) if page.name == ONE_GROUP).sections
    answer = section.answers["gap"]
    assert answer.lead == "Cannot tell." and "fewer than two groups" in answer.sentence
    assert re.search(r"needs .*about \d+ more rows of sex = <i>m", answer.step)
    assert any(line.startswith(f"{ONE_GROUP} needs") for line in unjudged(view))


def test_a_partys_page_names_the_measure_of_its_own_gap(view):
    where = {"party": SCRIPT, "metric": "dp_gap"}
    edit(set_verdicts(view, "worse"), where, verdict="worse", standalone=0.63, joined=0.7)
    (section,) = next(page for page in party_pages([view]) if page.name == SCRIPT).sections
    answer = section.answers["gap"]
    assert answer.lead == "Wider." and "apply a remedy" in answer.step
    assert f"{view.meanings['dp_gap']} widened from 63.0 points alone to 70.0" in answer.sentence


def test_narrower_but_far_less_accurate_is_not_called_good(view):
    where = {"party": POOLED, "metric": "accuracy"}
    edit(set_verdicts(view, "better"), where, verdict="worse", benefit=-0.15)
    answer = gap_answer(view)
    assert (answer.lead, answer.tone) == ("Narrower.", "") and "fell by 15.0" in answer.sentence


def test_a_remedy_says_what_it_was_aimed_at_and_is_not_advised_again():
    options = {"strategy": "fedavg,no-harm", "metric": "dp_gap", "influence": "off"}
    by_sex, by_origin = report_views(audit(people((900, 900)), **options))
    assert by_sex.aimed("no-harm") == ["sex"]
    assert "no-harm" not in answers(by_sex)["remedy"].options
    said = answers(by_origin)["remedy"]
    assert said.code != "found" or "aimed at sex" in said.sentence


def test_a_notebook_shows_the_four_answers(result, view):
    shown = result._repr_html_()
    assert all(each.question in html.unescape(shown) for each in answers(view).values())
    assert shown.count("Next:") == 4 and SCRIPT not in shown


def test_an_average_says_how_many_parties_it_covers(view):
    assert summary(view).rows[-1][:3] == ["Parties averaged", "4", "3"]


@pytest.mark.parametrize(
    ("verdict", "joined", "interval", "lead", "said"),
    [
        ("worse", 0.15, (-0.07, -0.03), "Wider.", "widened from 10.0 .* to 15.0.*3.0 to 7.0"),
        ("better", 0.05, (0.03, 0.07), "Narrower.", "narrowed from 10.0 .* 5.0.*3.0 to 7.0"),
        ("unclear", 0.11, (-0.04, 0.02), "Unclear.", "within noise.*a change under about 4.0"),
        ("not estimable", np.nan, (np.nan,) * 2, "Cannot tell.", "cannot be estimated: too few"),
    ],
)
def test_the_gaps_answer_for_each_verdict(view, verdict, joined, interval, lead, said):
    numbers = {"standalone": 0.1, "joined": joined, "benefit": 0.1 - joined, "detectable": 0.04}
    numbers |= {"low": interval[0], "high": interval[1]}
    set_verdicts(view, verdict, **numbers, reason="too few" * (verdict == "not estimable"))
    answer = gap_answer(view)
    assert answer.lead == lead
    assert re.search(said, f"{answer.sentence} {answer.figure.about} {answer.step}")
    assert "Of 5 parties, none has a clearly wider or narrower gap." in answer.detail


def test_a_gap_near_its_noise_floor_says_so(view):
    set_verdicts(view, "unclear", joined=0.1, noise_floor=0.08)
    assert "a fair model would show a gap of about 8.0" in gap_answer(view).detail


def test_a_calm_headline_does_not_hide_another_gap(view):
    edit(set_verdicts(view, "better"), {"party": POOLED, "metric": "eo_gap"}, verdict="worse")
    answer = gap_answer(view)
    assert answer.tone == "" and "Joining widened the equalized odds gap." in answer.sentence


def test_the_answer_and_its_chart_count_the_same_parties(view):
    verdicts = set_verdicts(view, "unclear")
    edit(verdicts, {"party": SCRIPT}, verdict="worse", discovery=True)
    edit(verdicts, {"party": SYMBOLS}, verdict="worse", discovery=False, p_value=0.04)
    edit(view.result.cuts, {"party": SCRIPT}, verdict="worse")
    answer, findings = gap_answer(view), benefit.by_party(view).table["Finding"]
    assert (answer.lead, answer.names) == ("Wider at some parties.", [SCRIPT])
    assert "1 has a clearly wider gap and none has a clearly narrower" in answer.detail
    assert sorted(findings) == ["clearly wider", "possibly wider", "unclear"]


@pytest.mark.parametrize(
    ("values", "lead"),
    [
        ({"skew": np.nan}, "Cannot tell."),
        ({"influence": -1.0}, "No party stands out."),
        ({"differs": True}, "Cannot tell which."),
        ({"differs": True, "flagged": True}, f"{SYMBOLS}."),
    ],
)
def test_a_party_is_named_as_the_source_only_when_flagged(view, values, lead):
    sources = view.result.sources
    sources["differs"] = sources["flagged"] = pd.array([False] * len(sources), "boolean")
    sources.loc[sources.party != SYMBOLS, "skew"] = np.nan
    edit(sources, {"party": SYMBOLS}, **values)
    assert sources_answer(view).lead == lead


def test_gradient_influence_is_always_called_approximate(view):
    charts = influence.ranking, influence.strongest, influence.matrix
    said = [chart(view).title for chart in charts]
    assert all("(approximate)" in each for each in said)


@pytest.mark.parametrize(
    ("verdict", "said"),
    [("better", "narrows the gap by 10.0 points"), ("unclear", "does not clearly move the gap")],
)
def test_relying_less_on_the_attribute_is_no_remedy_until_whom_it_serves_is_known(
    view, verdict, said
):
    set_verdicts(view, "worse")
    view.result.served["discovery"] = False
    edit(view.result.shrinking, {"metric": "dp_gap"}, verdict=verdict, benefit=0.1)
    answer = answers(view)["remedy"]
    assert answer.code == "none" and said in answer.detail
    assert answer.options == "--strategy fedavg,no-harm"


def test_the_answer_says_when_the_verdict_is_the_same_at_every_cut(view):
    set_verdicts(view, "worse")
    said = "verdict is the same at thresholds that flag from the top 5% to the top 70%."
    assert said in gap_answer(view).detail


def test_the_answer_says_when_the_verdict_depends_on_the_cut(view):
    set_verdicts(view, "worse")
    edit(view.result.cuts, {"share": 0.7}, verdict="better")
    said = "on the threshold: it widens at the top 5%, 10%, 20%, 35% or 50%; it narrows at"
    assert said in gap_answer(view).detail


def test_a_verdict_that_holds_at_no_neighbouring_cut_does_not_lead(view):
    set_verdicts(view, "worse")
    view.result.cuts["verdict"] = view.result.within_parties["verdict"] = "unclear"
    answer = gap_answer(view)
    assert answer.lead == "Unclear." and "at neither neighbouring threshold" in answer.sentence


def test_an_undertrained_model_is_given_more_rounds_and_not_more_rows():
    settings = {"training.learning_rate": 0.02, "standalone": "same"}
    said = answers(report_views(audit(set=settings, explain=True, rounds=5, metric="dp_gap"))[0])
    assert said["gap"].options == "--rounds 20"
    assert not any("more rows" in each.step for each in said.values())


def test_the_answer_names_the_groups_at_each_end(view):
    edit(view.result.groups, {"group": "_f"}, selection_rate=0.38, outcome_rate=0.4)
    edit(view.result.groups, {"group": "<i>m"}, selection_rate=0.55, outcome_rate=0.5)
    set_verdicts(view, "unclear", joined=0.17)
    assert "runs from 38.0% for _f to 55.0% for <i>m" in gap_answer(view).detail
    assert "The recorded outcomes differ by 10.0 points" in gap_answer(view).sentence


def test_a_model_that_flags_nobody_is_not_called_fair(view):
    set_verdicts(view, "better")
    edit(view.result.groups, {"model": "fedavg"}, selection_rate=0.0)
    assert gap_answer(view).lead == "Cannot tell."


@pytest.mark.parametrize(("within", "lead"), [(0.6, "Narrower."), (0.45, "Cannot tell.")])
def test_a_model_is_useless_only_if_it_cannot_rank_within_parties_either(view, within, lead):
    set_verdicts(view, "better")
    edit(view.result.performance, {"model": "fedavg"}, auroc_low=within)
    edit(view.result.performance, {"model": "fedavg", "party": POOLED}, auroc_low=0.45)
    assert gap_answer(view).lead == lead


def test_a_run_that_can_estimate_nothing_claims_nothing(tmp_path):
    settings = {"seeds": 1, "influence": "off", "set": {"explain.enabled": False}}
    result = run(dict.fromkeys("abc", 12), tmp_path / "run", **settings)
    assert list(result.answers.answer[:4]) == ["cannot tell"] * 3 + ["none"]
    text = Page(result.report).text
    assert "With one seed" in text
    assert not re.search(r"\bnan\b|<NA>", text)


def test_the_summary_fits_80_columns(result, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(result)
    *lines, last = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("?" in line for line in lines) == 4
    assert last == f"Report: {result.report}"


def test_a_gap_is_not_waved_through_because_one_group_has_no_model_of_its_own():
    table = people((900, 900)).assign(sex=lambda rows: np.where(rows.site == "site-00", "f", "m"))
    table.loc[table.sex == "m", "score"] += 15
    options = {"sensitive": "sex", "metric": "accuracy_gap", "threshold": 0.5}
    said = answers(report_views(audit(table, {"data.unlabelled": "site-01"}, **options))[0])
    assert re.search("runs from .* for m to .* for f", said["gap"].sentence)
    assert said["remedy"].code == "none" and "more rows" not in said["gap"].step
