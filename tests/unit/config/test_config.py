"""Reading and checking the settings of an experiment."""

from pathlib import Path

import pytest

from fedfair import InputError
from fedfair.config.loading import built_in, parse_assignments, resolve


def from_yaml(text, *assignments):
    Path("study").mkdir()
    Path("study/trial.yaml").write_text(text)
    return resolve("study/trial.yaml", parse_assignments(assignments))


@pytest.mark.parametrize("name", built_in())
def test_built_in_experiments_are_valid_and_described(name):
    experiment = resolve(name, {})
    assert experiment.name == name
    assert experiment.description


def test_values_keep_their_meaning():
    text = "influence: off\ndata: {path: t.csv, parties: [007, NO, 1.10], favourable: yes}"
    experiment = from_yaml(text, "training.learning_rate=1e-3", "training.clip_norm=null")
    assert experiment.influence == "off"
    assert experiment.data.parties == ["007", "NO", "1.10"]
    assert experiment.data.favourable == "yes"
    assert experiment.data.path == Path("study/t.csv").absolute()
    assert (experiment.training.learning_rate, experiment.training.clip_norm) == (0.001, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round: 3", "unknown key 'round'. Did you mean 'rounds'"),
        ("training: {learning_rat: 1}", "training: unknown key .* Did you mean 'learning_rate'"),
        ("rounds: 0", "rounds: Input should be greater than 0"),
        ("training: {learning_rate: .nan}", "training.learning_rate"),
        ("rounds: 1\nrounds: 2", "'rounds' is given twice"),
        ("strategies: fedavg,fedavg", "'fedavg' is listed twice"),
        ("settings: {fedav: {}}", "Did you mean 'fedavg'"),
        ("rounds: [", "not valid YAML"),
        ("- 1", "must hold YAML keys"),
    ],
)
def test_a_mistake_is_named_with_its_file(text, message):
    with pytest.raises(InputError, match=rf"(?s)trial\.yaml.*{message}"):
        from_yaml(text)


def test_an_unknown_experiment_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'acs-income'"):
        resolve("acs_income", {})


def test_settings_for_a_strategy_outside_the_run_are_refused_unless_a_file_is_narrowed():
    for overrides in ({}, {"strategies": "scaffold"}):
        with pytest.raises(InputError, match=r"sweep\.fedprox is set, but is not in the run"):
            resolve("demo", {"sweep.fedprox.mu": "0.1,1", **overrides})
    assert list(resolve("fade-adult", {"strategies": "fedavg"}).variants) == ["fedavg"]


@pytest.mark.parametrize("text", ["ward #3 only", "adults: advisory", "[draft] 100%", "null"])
def test_prose_is_set_as_typed(text):
    found = resolve("demo", parse_assignments([f"card.intended_use={text}", f"description={text}"]))
    assert found.card.intended_use == found.description == text


@pytest.mark.parametrize(
    ("more", "factory", "rate"),
    [
        ({}, "fedfair.models.networks:convnet", 0.01),
        ({"data.options.backbone": "dinov2-small"}, None, 0.01),
        ({"model.kind": "logistic"}, None, 0.01),
        ({"model.factory": "mine:network"}, "mine:network", 0.1),
        ({"model.factory": None, "training.learning_rate": 0.1}, None, 0.1),  # as format 1 has it
    ],
)
def test_images_have_a_network_without_batch_statistics_and_a_gentle_rate(more, factory, rate):
    experiment = resolve(None, {"data.source": "images"} | more)
    for each in (experiment, type(experiment).model_validate(experiment.model_dump())):
        assert (each.model.factory, each.training.learning_rate) == (factory, rate)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: " + "[" * 5000 + "]" * 5000, "nested more than 32 deep"),
        ("settings: " + "{a: " * 40 + "1" + "}" * 40, "nested more than 32 deep"),
        ("settings: &self {a: *self}", "nested more than 32 deep"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "with its aliases it has more than",
        ),
        ("seeds: 1000000000", "less than or equal to 1000"),
    ],
    ids=["lists", "mappings", "a loop", "aliases", "seeds"],
)
def test_an_experiment_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        from_yaml(text)


def test_a_second_list_of_columns_does_not_silently_replace_the_first():
    with pytest.raises(InputError, match=r"data\.drop is given twice"):
        parse_assignments(["data.drop=days", "data.drop=area"])
    assert parse_assignments(["data.drop=days", "data.drop=days"]) == {"data.drop": "days"}
