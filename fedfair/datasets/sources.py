"""Load the federation that an experiment names."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import get_args

import numpy as np
import pandas as pd

from fedfair.base.text import listed, suggest
from fedfair.config.data import Data, Source
from fedfair.config.defaults import KindOfRows, settled
from fedfair.config.experiment import Experiment
from fedfair.config.scores import score_name
from fedfair.config.translation import TRANSLATION
from fedfair.data.columns.declared import declared_schema, declared_values
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.labels import Outcome
from fedfair.data.columns.scores import turned_round
from fedfair.data.federation import Federation
from fedfair.data.holdout import only_test_rows, with_given_split
from fedfair.data.rows import Rows
from fedfair.data.schema import Images, Schema
from fedfair.data.table import without_calendar
from fedfair.data.unscaled import as_asked
from fedfair.datasets import images, scored
from fedfair.datasets.score_reader import Models
from fedfair.errors import InputError
from fedfair.models.frozen import features_on

# Each has `load(frame, data)`, and is imported only when used, since some need an extra.
MODULES = {name: f"fedfair.datasets.{name}" for name in get_args(Source)}
MODULES["table"] = "fedfair.data.table"
PLAIN_TABLES = ("table", "demo", "heart")
OWN_TABLES = ("table", "arrays")
AT_SITES = (*PLAIN_TABLES, "images")


def federation_of(
    experiment: Experiment, frame: pd.DataFrame | None = None, models: Models | None = None
) -> Federation:
    """Load the data of a simulated run, with any scores and any split that its table gives.

    Args:
        experiment: The run's settings.
        frame: A table to use in place of `data.path`.
        models: Where to find any fitted models that give the scores.
    """
    data, split = experiment.data, experiment.split
    if experiment.evaluates:
        raise InputError("evaluates is for real sites. Use `fedfair evaluate`.")
    if (experiment.score or split.by or data.period) and data.source not in OWN_TABLES:
        raise InputError(
            f"Scores, periods and split.by need a table of your own, and not '{data.source}'."
        )
    if not experiment.score:
        with features_on(experiment.model.device):
            found = load_federation(without_calendar(data, *filter(None, [split.by])), frame)
        found = replace(found, schema=as_asked(found.schema, experiment))
        return with_given_split(found, split) if split.by else found
    found = scored.read_people(frame, experiment)
    found = only_test_rows(found, split) if split.by else found
    return scored.with_scores(found, experiment, models or Models())


def with_defaults(experiment: Experiment, schema: Schema, parties: int) -> Experiment:
    """Fill in the settings whose defaults depend on the kind of data and the number of parties."""
    given = {c.tells for c in schema.columns if c.name != scored.BASELINE} - {""}
    table = not schema.images and experiment.data.source != "arrays"
    return settled(experiment, parties, KindOfRows(bool(schema.classes), table, given <= {"risk"}))


def agreed_schema(experiment: Experiment, own: Images | None = None) -> Schema:
    """Build the schema of a study on real sites, from its settings and without any rows.

    A site that has images gives its `own`. A coordinator knows only their shape.
    """
    schema = declared_schema(agreed_columns(experiment))
    if experiment.evaluates:
        return scored.evaluated_schema(schema, experiment)
    if experiment.data.source == "images":
        return as_asked(images.as_images(schema, own or images.unseen(experiment.data)), experiment)
    if not experiment.score:
        return as_asked(schema, experiment)
    outcome = Outcome(schema, declared_values(experiment.data))
    scales = scored.agreed_scales(experiment)
    for name, reference in experiment.scores.items():
        if outcome.stated_for(score_name(reference), experiment.data) not in (
            None,
            schema.favourable,
        ):
            scales[name] = turned_round(scales[name])
    return scored.scored_schema(schema, scales, experiment)


def agreed_columns(experiment: Experiment) -> Data:
    """Return the `data` settings by which a real site reads its table.

    A study of scores or images needs no other input, so only the label, the attributes and any
    weights and times are kept.
    """
    data = without_calendar(experiment.data, *filter(None, [experiment.split.by]))
    if data.source not in AT_SITES:
        raise InputError(
            f"The source '{data.source}' is for simulation. Sites hold a table, or one with images."
        )
    if not data.columns:
        raise InputError(
            "Sites must agree on columns and categories, under data.columns. "
            "`fedfair deploy schema` drafts them from a table."
        )
    # Under a budget no row may change how another is read, or where it falls.
    if not experiment.mode.offers("exact counts"):
        data = data.model_copy(update={"repeats": "apart", "keep_extreme": list(data.columns)})
    if not (experiment.score or data.source == "images"):
        return data
    sensitive = sensitive_columns(data, pd.DataFrame(columns=list(data.columns)))
    roles = data.label, *data.weighing_columns, *sensitive
    columns = {name: kind for name, kind in data.columns.items() if name in roles}
    quantities = {name: each for name, each in data.quantities.items() if name in columns}
    data = data.model_copy(update={"columns": columns, "quantities": quantities})
    if data.source == "images":
        return images.reading_numbers(data, sensitive)
    return data.model_copy(update={"drop": []})


def load_federation(data: Data, frame: pd.DataFrame | None = None) -> Federation:
    """Check that the settings suit `data.source`, and load the rows with that source's module."""
    if data.options and data.source in (*PLAIN_TABLES, "tcga"):
        raise InputError(
            f"data.options.{next(iter(data.options))}: the source '{data.source}' takes no options."
        )
    if data.columns and data.source not in AT_SITES:
        raise InputError(f"data.columns: the source '{data.source}' has its own.")
    for key in (key for key in (*TRANSLATION, "quantities") if getattr(data, key)):
        if data.source not in ("table", *["images"] * (key in TRANSLATION)):
            raise InputError(f"data.{key} is for a table of your own, and not for '{data.source}'.")
    if data.unscaled:  # they are numbers, however few values they have or however large
        forced = ("numeric", "keep_extreme")
        more = {key: [*dict.fromkeys([*getattr(data, key), *data.unscaled])] for key in forced}
        data = data.model_copy(update=more)
    return import_module(MODULES[data.source]).load(frame, data)


def agreed_federation(experiment: Experiment, admitted: Sequence[str]) -> Federation:
    """Return the federation as a coordinator knows it: the schema and the sites, with no rows."""
    data, schema = experiment.data, agreed_schema(experiment)
    for name in (*data.parties, *data.unlabelled):
        if name not in admitted:
            raise InputError(f"The site '{name}' is not admitted. {suggest(name, admitted)}")
    if len(names := sorted(data.parties or admitted)) < 2 or not {*names} - {*data.unlabelled}:
        known = listed(admitted) or "none"
        raise InputError(f"An audit needs two sites or more, and labels at one. Admitted: {known}.")
    nothing = Rows(np.zeros(0), np.zeros(0), np.zeros(0), labelled=True)
    return Federation(
        schema,
        dict.fromkeys(names, nothing),
        [f"The sites are {listed((n for n in names if n not in experiment.left), 100)}."],
    )
