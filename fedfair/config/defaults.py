"""The defaults of a new audit, which depend on its table and on how many parties it has."""

from typing import Any, NamedTuple

from fedfair.config.experiment import LOCAL_UPDATE, Experiment
from fedfair.config.privacy import FEWEST_SITES

# One model is tested once, and the noise on its counts calls for more test rows than usual.
PRIVATE_SPLIT = {"train": 0.55, "validation": 0.15, "test": 0.3}


class KindOfRows(NamedTuple):
    """What the defaults need to know of the rows."""

    classes: bool  # the label has more than two values
    table: bool  # the inputs are a table's columns, and no images or arrays
    risks: bool  # every given score is a risk, and not points or a decision


def settled(experiment: Experiment, parties: int, rows: KindOfRows) -> Experiment:
    """The experiment with a value for each setting that the user left to us."""
    asked, privacy = experiment.model_fields_set, experiment.privacy
    usual: dict[str, Any] = {"goal": "parity" if "metric" in asked else "service"}
    # More than two classes have no positive one for the other gaps.
    changes: dict[str, Any] = {"metric": "accuracy_gap"} if rows.classes else {}
    if experiment.silos:
        kind = privacy.aggregation or ("secure" if parties >= FEWEST_SITES else "plain")
        changes["privacy"] = privacy.model_copy(update={"aggregation": kind})
        usual["influence"] = "sources" if kind == "secure" else "gradient"
    if experiment.score or privacy.epsilon:
        usual["influence"] = "off" if privacy.epsilon else "sources"
    if rows.table and experiment.split.validation and not experiment.score:
        usual["standalone"] = "best"
    if rows.risks and not (rows.classes or privacy.epsilon or experiment.sweep):
        usual["strategies"] = [*experiment.strategies, LOCAL_UPDATE]
    unasked = {key: value for key, value in usual.items() if key not in asked}
    experiment = experiment.model_copy(update=unasked | changes)
    if privacy.epsilon and not experiment.score:
        experiment = _within_a_budget(experiment, rows)
    return _keeping_the_best_round(experiment)


def _within_a_budget(experiment: Experiment, rows: KindOfRows) -> Experiment:
    """Every further model and weight takes its share of the noise, so there are few of both."""
    privacy, model, split = experiment.privacy, experiment.model, experiment.split
    paced = {"steps", "learning_rate", "clip_norm"} - privacy.model_fields_set
    changes: dict[str, Any] = {"privacy": privacy.model_copy(update=dict.fromkeys(paced, "auto"))}
    seeds = changes["seeds"] = experiment.seeds if "seeds" in experiment.model_fields_set else 1
    if rows.table and not (model.factory or model.model_fields_set & {"kind", "hidden"}):
        changes["model"] = model.model_copy(update={"kind": "logistic"})
    if seeds == 1 and not (split.by or split.model_fields_set & {*PRIVATE_SPLIT}):
        changes["split"] = split.model_copy(update=PRIVATE_SPLIT)
    return experiment.model_copy(update=changes)


def _keeping_the_best_round(experiment: Experiment) -> Experiment:
    """The shared model stops early whenever the baseline does, so that like meets like."""
    training = experiment.training
    if "keep" in training.model_fields_set or experiment.standalone != "best":
        return experiment
    # No budget covers validation losses, and balanced classes do not aim at the least loss.
    if experiment.privacy.epsilon or training.class_weights != "equal":
        return experiment
    return experiment.model_copy(update={"training": training.model_copy(update={"keep": "auto"})})
