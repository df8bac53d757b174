"""The report: what it says for each verdict, and that users' names stay text."""

import base64
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

import fedfair
from fedfair.data.rows import POOLED
from fedfair.report import answers, remedies, sheets
from fedfair.report.charts import benefit, groups, influence, style
from fedfair.report.figures import CHARTS, file_stems
from fedfair.report.focus import focuses
from fedfair.report.parties import party_pages
from fedfair.report.terminal import print_summary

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
def result(tmp_path_factory):
    return run(SIZES, tmp_path_factory.mktemp("report") / "run", seeds=2, influence="gradient")


@pytest.fixture
def focus(result):
    """On a copy of the tables, which a test may edit."""
    return focuses(fedfair.load(result.path))[0]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def edit(table, where, **values):
    chosen = (table[list(where)] == pd.Series(where)).all(axis=1)
    for column, value in values.items():
        table.loc[chosen, column] = value


def set_verdicts(focus, overall, **values):
    """The federation gets this verdict on the headline gap, and all else is unclear."""
    verdicts = focus.result.verdicts
    verdicts["verdict"], verdicts["noise_floor"] = "unclear", 0.0
    edit(verdicts, {"party": POOLED, "metric": "dp_gap"}, verdict=overall, **values)
    return verdicts


def test_names_stay_text_in_html(result):
    page = Page(result.report)
    assert not page.tags & {"script", "i"}
    assert all(name in page.text for name in [*SIZES, "<i>m"])


def test_the_report_needs_no_other_file(result):
    page = Page(result.report)
    assert all(link.startswith(("#", "data:image/svg+xml;base64,")) for link in page.links)
    assert not re.search(r"url\(|@import", page.text)


def test_charts_are_valid_svg_that_keeps_names(result):
    sources = [link for link in Page(result.report).links if link.startswith("data:")]
    charts = [ElementTree.fromstring(base64.b64decode(s.partition(",")[2])) for s in sources]
    needing_more = {"bias-across-attributes", "trade-off", "representation", "classes"}
    assert len(charts) == len(CHARTS.keys() - needing_more)
    assert not any(node.tag.endswith("script") for chart in charts for node in chart.iter())
    assert SYMBOLS in "".join(charts[0].itertext())
    for suffix in ("svg", "pdf"):
        assert len(list(result.path.glob(f"figures/*.{suffix}"))) == len(charts)


def test_a_legend_keeps_a_name_that_starts_with_an_underscore(focus):
    (legend,) = groups.make_up(focus).figure.legends
    assert {text.get_text().strip() for text in legend.get_texts()} == {"_f", "<i>m"}


def test_control_characters_never_reach_a_chart():
    assert style.short("a\x1b[2J\x00b").isprintable()


def test_names_stay_text_in_latex(result):
    assert r"a\_b \& 50\% \$x\textasciicircum{}\$ &" in (
        result.path / "figures" / "sex-parties.tex"
    ).read_text(encoding="utf-8")
    latex = sheets.Sheet("t", "two\nlines", "", ["h"], [[r"\input{x}"], ["[1]"]]).latex()
    assert latex.startswith("% two lines.")
    assert "\n\\textbackslash{}input\\{x\\} \\\\\n{[}1] \\\\\n" in latex


@pytest.mark.parametrize(
    "names", [["a/b", "a b"], ["Ward", "ward"], ["北京", "上海"], ["..", "x"], ["NUL", "x" * 300]]
)
def test_file_names_are_safe_and_distinct(names):
    stems = [stem.lower() for stem in file_stems(names).values()]
    assert len(set(stems)) == len(names)
    assert all(re.fullmatch(r"\w[\w-]{0,70}", stem, re.ASCII) and stem != "nul" for stem in stems)


def test_a_party_page_names_no_other_party(result):
    texts = [Page(path).text for path in (result.path / "parties").iterdir()]
    named = [[name for name in SIZES if name in text] for text in texts]
    assert sorted(named) == sorted([name] for name in SIZES)


def test_a_party_with_one_group_is_told_why_it_has_no_verdict(focus):
    (section,) = next(page for page in party_pages([focus]) if page.name == ONE_GROUP).sections
    assert section.answer.lead == "Cannot tell."
    assert "fewer than two groups" in section.answer.detail


def test_an_average_says_how_many_parties_it_covers(focus):
    assert sheets.summary(focus).rows[-1][:3] == ["Parties averaged", "4", "3"]


def test_curves_match_scikit_learn():
    random = np.random.default_rng(0)
    score = (random.integers(20, size=500) + 0.5) / 20
    label = random.random(500) < score
    counts = pd.DataFrame({"score": score, "favourable": label, "unfavourable": ~label})
    wrong, recall, precision = groups.operating_points(counts.groupby("score").sum().reset_index())
    expected = roc_curve(label, score, drop_intermediate=False)
    np.testing.assert_allclose([wrong, recall], expected[:2])
    expected = precision_recall_curve(label, score)
    np.testing.assert_allclose([precision[:0:-1], recall[:0:-1]], np.array(expected[:2])[:, :-1])


@pytest.mark.parametrize(
    ("verdict", "joined", "interval", "lead", "said"),
    [
        ("worse", 0.15, (-0.07, -0.03), "Yes.", "widened from 10.0 .* to 15.0 .*: 3.0 to 7.0"),
        ("better", 0.05, (0.03, 0.07), "No, fairer.", "narrowed from 10.0 .* 5.0 .*: 3.0 to 7.0"),
        ("unclear", 0.11, (-0.04, 0.02), "Unclear.", "within noise. A change under about 4.0"),
        ("not estimable", np.nan, (np.nan,) * 2, "Cannot tell.", "cannot be estimated: too few"),
    ],
)
def test_the_first_answer_for_each_verdict(focus, verdict, joined, interval, lead, said):
    numbers = {"standalone": 0.1, "joined": joined, "low": interval[0], "high": interval[1]}
    set_verdicts(focus, verdict, **numbers, detectable=0.04, reason="too few")
    answer = answers.harm(focus)
    assert (answer.lead, answer.tone) == (lead, verdict)
    assert re.search(said, answer.detail)
    assert "Of 5 parties, none is clearly worse or better off." in answer.detail


def test_a_gap_near_its_noise_floor_says_so(focus):
    set_verdicts(focus, "unclear", joined=0.1, noise_floor=0.08)
    assert "a fair model would show about 8.0" in answers.harm(focus).detail


def test_a_calm_headline_does_not_hide_another_gap(focus):
    edit(set_verdicts(focus, "better"), {"party": POOLED, "metric": "eo_gap"}, verdict="worse")
    answer = answers.harm(focus)
    assert answer.lead == "By another measure, yes."
    assert "But the equalized odds gap widened by" in answer.detail


def test_the_answer_and_its_chart_count_the_same_parties(focus):
    verdicts = set_verdicts(focus, "unclear")
    edit(verdicts, {"party": SCRIPT}, verdict="worse", discovery=True)
    edit(verdicts, {"party": SYMBOLS}, verdict="worse", discovery=False)
    answer, (legend,) = answers.harm(focus), benefit.by_party(focus).figure.legends
    assert answer.lead == "For some parties, yes."
    assert "1 is clearly worse off and none is clearly better off" in answer.detail
    labels = [text.get_text() for text in legend.get_texts()]
    assert labels == ["clearly worse (1)", "possibly worse (1)", "unclear (1)"]


def test_a_party_is_named_as_the_source_only_when_flagged(focus):
    def origin(**values):
        edit(focus.result.sources, {"party": SYMBOLS}, influence=-1.0, **values)
        return answers.origin(focuses(focus.result)[0]).lead

    assert origin() == "Too few parties to say."
    assert origin(flagged=False) == "No party stands out."
    assert origin(flagged=True) == f"{SYMBOLS}."


def test_gradient_influence_is_always_called_approximate(focus):
    charts = influence.ranking, influence.graph, influence.matrix, influence.against_bias
    said = [chart(focus).title for chart in charts]
    said += [answers.origin(focus).detail, sheets.sources(focus).latex()]
    assert all("(approximate)" in each for each in said)


@pytest.mark.parametrize(
    ("shrunk", "accuracy", "lead", "said"),
    [
        (0.05, 0.78, "Relying less on sex helps.", "accuracy from 80.0% to 78.0%."),
        (0.19, 0.78, "Nothing tried clearly helps.", "That is within noise."),
        (0.05, 0.60, "Nothing tried clearly helps.", "That costs too much accuracy."),
    ],
)
def test_a_remedy_must_beat_the_noise_and_keep_the_accuracy(focus, shrunk, accuracy, lead, said):
    set_verdicts(focus, "worse", detectable=0.04)
    edit(focus.result.scaling, {"factor": 1}, dp_gap=0.2, accuracy=0.8)
    edit(focus.result.scaling, {"factor": remedies.SHRINK}, dp_gap=shrunk, accuracy=accuracy)
    answer = answers.answers(focus)[2]
    assert answer.lead == lead
    assert said in answer.detail


def test_the_answer_names_the_groups_at_each_end(focus):
    edit(focus.result.groups, {"group": "_f"}, selection_rate=0.38)
    edit(focus.result.groups, {"group": "<i>m"}, selection_rate=0.55)
    assert "runs from 38.0% for _f to 55.0% for <i>m" in answers.harm(focus).detail


def test_a_model_that_favours_nobody_is_not_called_fair(focus):
    set_verdicts(focus, "better")
    edit(focus.result.groups, {"model": "fedavg"}, selection_rate=0.0)
    assert answers.harm(focus).lead == "Cannot tell."


def test_a_run_that_can_estimate_nothing_claims_nothing(tmp_path):
    settings = {"seeds": 1, "influence": "off", "set": {"explain.enabled": False}}
    result = run(dict.fromkeys("abc", 12), tmp_path / "run", **settings)
    leads = [answer.lead for answer in answers.answers(focuses(result)[0])]
    assert leads == ["Cannot tell.", "Not measured.", "Cannot tell."]
    text = Page(result.report).text
    assert "With one seed" in text
    assert not re.search(r"\bnan\b|<NA>", text)


def test_the_summary_fits_80_columns(result, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(result)
    *lines, last = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("?" in line for line in lines) == 3
    assert last == f"Report: {result.report}"
