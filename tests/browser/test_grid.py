"""The page of a grid of runs, and the reports that it links to, in Chromium."""

import shutil
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from support import audit, people

import fedfair
from fedfair.report.pages import scripts
from fedfair.report.pages.writing import write_report
from fedfair.report.terminal import print_summary

TOLERANCE = 0.02


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """The usual rate, 0.001, hardly learns, so the model called fedavg is never the chosen one."""
    settings = {
        "training.learning_rate": 0.001,
        "sweep.training.learning_rate": "0.001,0.3",
        "sweep.rounds": "2,4",
        "accuracy_tolerance": TOLERANCE,
    }
    options = {"sensitive": "sex", "influence": "off", "report": True}
    return audit(people((700, 600, 600)), settings, out=tmp_path_factory.mktemp("grid"), **options)


def cells(page, table):
    rows = page.locator(f".sheet.{table} tbody tr").all()
    return [row.locator("td").all_text_contents() for row in rows]


def chosen_name(grid):
    (chosen,) = grid.sweep.query("chosen").itertuples()
    assert chosen.model == "fedavg(training.learning_rate=0.3)"
    return f"{chosen.model} {chosen.tuned}"


def test_the_page_states_the_rule_and_each_models_validation_results(visit, grid):
    page = visit(grid.report)
    rule = page.locator(".choices .caption")
    expect(rule).to_be_visible()
    expect(rule).to_contain_text("all strategies share one accuracy budget")
    best = grid.sweep.loc[grid.sweep.validation_accuracy.idxmax()]
    said = f"2 points below the {best.validation_accuracy:.2%} of {best.model} {best.tuned}"
    expect(rule).to_contain_text(said)
    expect(rule).to_contain_text("the narrowest demographic parity gap")
    expect(rule).to_contain_text("fedavg has training.learning_rate=0.001")
    shown, least = cells(page, "choices"), grid.sweep.validation_accuracy.max() - TOLERANCE
    for (name, outcome, _, *numbers), row in zip(shown, grid.sweep.itertuples(), strict=True):
        assert name == f"{row.model} {row.tuned}"
        expected = [100 * row.validation_accuracy, 100 * row.validation_gap]
        assert [*map(float, numbers)] == pytest.approx(expected, abs=0.006)
        assert (outcome == "Chosen") == row.chosen
        assert (outcome == "Not accurate enough") == (row.validation_accuracy < least)


def test_the_rule_names_the_gap_that_chose_on_a_page_about_another(visit, grid, tmp_path):
    other = fedfair.load(shutil.copytree(grid.path, tmp_path / "copy"))
    write_report(other, metric="eo_gap")
    page = visit(other.report)
    expect(page.locator(".contrasts .caption")).to_contain_text("equalized odds gap")
    expect(page.locator(".choices .caption")).to_contain_text("narrowest demographic parity gap")


def test_a_model_has_one_name_in_every_table_in_the_chart_and_in_the_terminal(
    visit, grid, capsys, monkeypatch
):
    page, name = visit(grid.report), chosen_name(grid)
    board = {row[0]: float(row[1].split()[0]) for row in cells(page, "leaderboard")}
    assert [*board] == ["Alone rounds=2", "All rows pooled rounds=2", name]
    assert [row[:2] for row in cells(page, "contrasts")] == [["Alone rounds=2", name]]

    page.get_by_text("Show the numbers").click()
    for model, accuracy in board.items():
        row = page.locator("figure tbody tr", has_text=model).first
        assert float(row.locator("td").last.text_content()) == pytest.approx(accuracy, abs=0.06)

    monkeypatch.setenv("COLUMNS", "400")
    print_summary(grid)
    said = capsys.readouterr().out
    assert f"Chose {name}: validation accuracy" in said and "2 points below" in said
    assert "\nfedavg " not in said


def test_the_page_carries_the_notices_of_its_scripts(visit, grid):
    assert visit(grid.report).locator("#licences pre").text_content() == scripts.notices()


def test_a_linked_report_says_which_run_its_names_belong_to(visit, grid):
    link = visit(grid.report).get_by_role("link", name="rounds=4").get_attribute("href")
    page = visit(grid.path / unquote(link))
    expect(page.locator("main > header")).to_contain_text("its fedavg is called “fedavg rounds=4”")
    expect(page.locator(".choices .caption")).to_contain_text("among the models of this run alone")
