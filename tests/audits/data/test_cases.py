"""Models and tables that were once misread, each with its right value, and two real registries."""

import pandas as pd
import pytest

import fedfair
from fedfair.config.loading import resolve

ROLES = {"party": "hospital", "label": "died", "sensitive": "sex"}
QUIET = {"workers": 1, "report": False, "progress": False}


@pytest.fixture(scope="module")
def cases(real_data):
    if not (folder := real_data.parent / "cases").is_dir():
        pytest.skip("there is no folder of cases beside the real data")
    return folder


def audited(cases, table, score, **options):
    score = str(cases / "models" / score) if "." in score else score
    options = ROLES | QUIET | {"strategy": []} | options
    return fedfair.audit(data=cases / table, score=score, **options)


def everyone(result):
    return result.performance.query("party == '(all)'").iloc[0]


def notes(cases, table, **options):
    return " ".join(fedfair.check(data=cases / "tables" / table, **ROLES | options).notes)


@pytest.mark.parametrize(
    ("table", "score", "settings", "auroc"),
    [
        ("rows-words.csv", "words-nozipmap.onnx", {}, 0.807),
        ("rows.csv", "per-class.onnx", {}, 0.807),
        ("rows.csv", "svc.onnx", {}, 0.753),
        ("rows.csv", "xgb.json", {"data.favourable": "0"}, 0.799),
        ("dead-majority.dta", "risk", {}, 0.868),
        ("zero-codes.csv", "zero-codes.onnx", {}, 0.809),
        ("missing-999.csv", "missing-999.json", {"data.missing": "-999"}, 0.867),
        ("minus-one.csv", "risk", {"data.missing": "-1"}, 0.861),
        ("categories-blank.csv", "categories.json", {}, 0.837),
        ("rows.csv", "lgb.txt", {}, 0.764),
    ],
)
def test_a_model_gets_its_own_auroc(cases, table, score, settings, auroc):
    result = audited(cases, f"models/{table}", score, set=settings)
    assert everyone(result).auroc == pytest.approx(auroc, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "score", "options", "message"),
    [
        ("categories.csv", "categories-old.json", {}, "knows 'grade' by its codes alone"),
        ("missing-999.csv", "missing-999.json", {}, "--set data.missing=-999"),
        ("minus-one.csv", "risk", {}, "60 of its rows have -1.*--set data.missing=-1"),
        ("one-site-percent.csv", "fed", {"party": "site", "label": "y"}, "in per cent at H1,"),
    ],
)
def test_what_a_file_cannot_say_is_refused(cases, table, score, options, message):
    with pytest.raises(fedfair.InputError, match=message):
        audited(cases, f"models/{table}", score, **options)


def test_a_regressor_gives_points(cases):
    result = audited(cases, "models/rows.csv", "linear-regressor.onnx")
    assert "is read as points" in " ".join(result.manifest["notes"])
    assert pd.isna(everyone(result).brier)


@pytest.mark.parametrize("table", ["rounded.csv", "rounded-float32.parquet"])
def test_ties_at_the_cut_fall_alike_in_single_precision(cases, table):
    result = audited(cases, f"models/{table}", "risk", threshold=0.2)
    assert everyone(result).selection_rate == pytest.approx(0.442, abs=1e-3)


def test_points_are_cut_at_three(cases):
    result = audited(cases, "models/points.csv", "news", threshold=3)
    expected = (pd.read_csv(cases / "models/points.csv").news >= 3).mean()
    assert everyone(result).selection_rate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("period", "rows"),
    [
        ("month=2024..", 452),
        *((f"{c}=2024-01-01..2024-03-31", 223) for c in ("us", "sas", "oracle")),
    ],
)
def test_a_period_keeps_its_own_rows(cases, period, rows):
    assert f": {rows} of 600" in notes(cases, "dates.csv", score="risk", period=period)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        ("repeat-patients.csv", {}, "one 'uniquepid' stay on one side of the split: 300 units"),
        ("bracket-unknown.csv", {"score": "risk", "sensitive": "race"}, "race (BLACK, WHITE)"),
        ("bracket-unknown.csv", {"score": "risk", "sensitive": "race"}, "unknown in 137 rows"),
        ("clock.csv", {}, "times of day: admit_clock"),
        ("flag-y-blank.csv", {"set": {"data.blank_is_no": "died"}}, "died = Y (26% of rows)"),
    ],
)
def test_a_table_is_read_as_it_is_meant(cases, table, options, said):
    assert said in notes(cases, table, **options)


def test_a_label_that_is_y_or_blank_names_the_setting(cases):
    with pytest.raises(fedfair.InputError, match=r"--set data\.blank_is_no=died"):
        notes(cases, "flag-y-blank.csv")


def test_a_file_of_aliases_is_refused(cases):
    with pytest.raises(fedfair.InputError, match="with its aliases it has more than"):
        resolve(cases / "tables/aliases.yaml", {})


def test_the_eicu_patient_table(real_data):
    path = real_data / "eicu/patient.csv"
    roles = {"party": "hospitalid", "label": "hospitaldischargestatus"}
    found = fedfair.check(data=path, sensitive="gender,ethnicity", **roles)
    people = pd.read_csv(path).dropna(subset=roles["label"]).uniquepid.nunique()
    assert f"'uniquepid' stay on one side of the split: {people:,} units" in " ".join(found.notes)
    assert found.schema.outcome == "hospitaldischargestatus = Expired"
    inputs = [column.name for column in found.schema.columns]
    assert {"age", "apacheadmissiondx", "admissionweight"} < {*inputs}
    assert not [name for name in inputs if name.endswith(("id", "time24", "status", "location"))]


@pytest.mark.parametrize(("label", "events"), [("OS", 3622), ("vital_status", 3627)])
def test_the_tcga_workbook(real_data, label, events):
    found = fedfair.check(
        data=next(real_data.glob("tcga/*.xlsx")),
        party="type",
        label=label,
        sensitive="gender,race",
        set={
            "data.sheet": "TCGA-CDR",
            "data.drop": "OS.time,DSS.time,DFI.time,PFI.time,death_days_to,last_contact_days_to,"
            "new_tumor_event_dx_days_to",
        },
    )
    pooled = found.groups.query("party == '(all)'")
    assert pooled.query("attribute == 'gender'").events.sum() == events
    assert [race[:5] for race in found.schema.attributes[1].groups] == [
        *("AMERI", "ASIAN", "BLACK", "NATIV", "WHITE")
    ]
    told = {"OS", "vital_status", "DSS"}
    assert not told & {column.name for column in found.schema.columns}
