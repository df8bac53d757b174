"""Every setting of a study, in plain words, for the text that a site approves.

The settings are found by walking the experiment's schema, so none can be left out.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from fedfair.config.experiment import Experiment
from fedfair.config.reading import READING
from fedfair.deploy.consent import terms

# By dotted key. A section's words serve for any of its settings that has none of its own.
MEANINGS = {
    "data.source": "The kind of data",
    "data.options": "Options for that kind of data",
    "data.party": "If the table has this column, only the rows that name this site are read",
    "data.partition": "How a simulation would deal out rows, which a site ignores",
    "data.label": "The column that is predicted, called the label",
    "data.positive": "The label's value that is predicted",
    "data.favourable": "The label's value that is predicted, and is good",
    "data.adverse": "The label's value that is predicted, and is bad",
    "data.above": "The label is an amount, and what is predicted is whether it is above this",
    "data.time": "The column of how long each person was followed",
    "data.horizon": "The event counts up to this time. Those lost before it are counted apart",
    "data.competing": "The label's values for other events, which count as no event",
    "data.weight": "The column of how many people each row stands for",
    "data.outcome": "What the report calls that value",
    "data.sensitive": "Sensitive, and so counted by group",
    "data.columns": "The columns, each with its kind or its categories",
    "data.quantities": "The unit that a number must be in, and its range",
    "data.bands": "Numbers that are counted by band, and where each band starts",
    "data.period": "ONLY THE ROWS with these values are read, so they can be counted",
    "data.scales": "What each score's numbers mean",
    "data.rises_with": "The label's value that each score rises with",
    "data.features": "The columns that a model file reads, if it names none",
    "data.unit": "The column that says which rows are of one person",
    "data.drop": "Columns that are not inputs of the model",
    "data.categorical": "Columns that are taken as categories",
    "data.numeric": "Columns that are taken as numbers",
    "data.keep_case": "Columns in which capitals tell categories apart",
    "data.own_codes": "Columns that sites may code differently",
    "data.unlabelled": "Sites whose labels are not trained on",
    "data.blank_party": "What a simulation does with rows that name no site",
    "data.min_party_rows": "The fewest rows that a simulated site may have",
    "data.scaling": "Whose rows set the scale of each number",
    "data.unscaled": "Numbers that reach the model unscaled",
    "split.train": "The share of rows that is trained on",
    "split.test": "The share of rows that is tested",
    "split.validation": "The share of rows that is kept for choosing among models",
    "split.max_rows": "The most rows that one seed uses",
    "split.by": "The column that says which rows are tested",
    "split.test_on": "ONLY THE ROWS with these values there are tested, and counted apart",
    "score": "The scores that are audited, as columns or model files",
    "baseline": "The site's own score, which those are compared with",
    "groups.min_rows": "The floor, which is the fewest rows behind a count that is shown",
    "groups.min_share": "A group with this share of the rows, or less, is left out of gaps",
    "model": "The model",
    "training": "How it is trained",
    "training.keep": "Which round's model is kept, where auto is the best on validation rows",
    "standalone": "The site's own model is the best that it could have, or has the same recipe",
    "rounds": "Rounds of training, in each of which the site answers",
    "seeds": "Seeds, each of which repeats the audit on another split of the rows",
    "seed_list": "The seeds' numbers",
    "strategies": "Methods of training or repair",
    "settings": "Those methods' own settings",
    "sweep": "Values that are tried in turn, each with a model and results of its own",
    "accuracy_tolerance": "The accuracy that the choice among those may give up",
    "influence": "How the study looks for the site that a bias comes from",
    "measure_every": "Rounds between measurements",
    "threshold": "The threshold at which scores become decisions",
    "averaging": "What is averaged over seeds",
    "metric": "The gap between groups that the answers are about",
    "metrics": "Further measures by group",
    "analyses": "Further analyses",
    "scorers": "Ready-made models that are also measured",
    "final": "A last model may be trained on all rows, at once or later",
    "explain": "Explanations of how the model uses its inputs",
    "without": "Sites that the model is also trained without",
    "left": "Sites that the run goes on without",
    "start_from": "The earlier run whose shared models it starts from",
    "evaluates": "The earlier run whose stored models are audited",
    "silos": "The rules for real sites apply",
    "privacy": "How what is sent is protected",
    "privacy.keep_verdict": "Sites that send no verdict",
}
UNWORDED = "Another setting"


class Setting(NamedTuple):
    """One setting that binds a site."""

    key: str
    value: str
    is_default: bool

    @property
    def meaning(self) -> str:
        """The setting in plain words, or its section's words if it has none of its own."""
        return MEANINGS.get(self.key) or MEANINGS.get(self.key.rpartition(".")[0], UNWORDED)


def settings_of(study: Experiment) -> Iterator[Setting]:
    """Each setting that binds a site, but for the list of sites and those with no value."""
    for setting in _walk(study, terms(study), ""):
        sites_own = setting.is_default and setting.key.removeprefix("data.") in READING
        if setting.key != "sites" and not sites_own:
            yield setting


def _walk(section: BaseModel, tree: dict[str, Any], prefix: str) -> Iterator[Setting]:
    for name, value in tree.items():
        if isinstance(part := getattr(section, name), BaseModel):
            yield from _walk(part, value, f"{prefix}{name}.")
            continue
        is_default = value == type(section).model_fields[name].default
        if not (is_default and value in (None, [], {})):
            yield Setting(prefix + name, _shown(value), is_default)


def _shown(value: Any) -> str:
    """Text is quoted unless it is one word, so that none can pass for the approval's own."""
    match value:
        case dict() if value:
            return ", ".join(f"{_shown(key)} ({_shown(each)})" for key, each in value.items())
        case list() if value:
            return ", ".join(map(_shown, value))
        case bool():
            return "yes" if value else "no"
        case str() if not re.fullmatch(r"[\w.+-]+", value):
            return json.dumps(value, ensure_ascii=False)
        case None | [] | {}:
            return "none"
    return str(value)
