"""`fedfair deploy schema`: draft the list of a study's columns from one site's table."""

import json
from typing import Any

import yaml

from fedfair.config.data import OF_THE_OUTCOME, Partition
from fedfair.config.experiment import Experiment
from fedfair.config.reading import READING, reading_settings
from fedfair.data.columns.cells import UNKNOWN, categorise
from fedfair.data.columns.inference import without_markers
from fedfair.data.flaws.ranges import within_ranges
from fedfair.data.flaws.unnamed_roles import with_roles_settled
from fedfair.data.reading.files import read_table
from fedfair.data.table import from_frame
from fedfair.datasets.images import indexed, options_of
from fedfair.deploy.folders import SiteFolder
from fedfair.deploy.site_file import with_site_file
from fedfair.errors import InputError

HEADING = """\
# Every site must have these columns, with no category but those listed.
# `fedfair deploy merge` joins several sites' drafts. Before you share one, check that no
# rare value in it points to a person.
"""


def draft(experiment: Experiment, site: SiteFolder | None = None) -> str:
    """YAML that declares the table's columns and categories, for sites to agree on.

    If a `site` is given, its table.yaml is applied first, so that the draft has the agreed names,
    codes and units.
    """
    data, given = experiment.data, reading_settings(experiment.data)
    if site:
        own = data.model_dump(include={*READING}, exclude_unset=True)
        data = data.model_copy(update=with_site_file(site, own))
    assert data.path
    frame, faults = within_ranges(read_table(data.path, data), data, str(data.path), [])
    if faults:
        raise InputError("\n".join(faults.values()))
    if data.party in frame.columns:
        frame = frame.drop(columns=data.party)
    data = with_roles_settled(frame, data, str(data.path), [])
    dealt = data.model_copy(update={"party": None, "partition": Partition(parties=2)})
    pictured = data.source == "images"
    schema = (indexed if pictured else from_frame)(frame, dealt, str(data.path)).schema
    # A column of one value, such as the site's name, would be another value at the next site.
    inputs = [column for column in schema.columns if len(column.categories) != 1 and not pictured]
    grouping = [column for attribute in schema.attributes for column in attribute.columns]
    columns = {
        c.name: list(c.categories)
        if c.categories and not c.cuts
        else "flag"
        if c.binary
        else "number"
        for c in (*inputs, *grouping)
    }
    absent = UNKNOWN - {text.casefold() for text in data.not_missing}
    _, values = categorise(without_markers(frame[data.label], data), [], absent=absent)
    columns[schema.label] = values if data.above is None else "number"
    columns |= dict.fromkeys(data.weighing_columns, "number")
    kept = {
        "party",
        "label",
        "sensitive",
        "unit",
        "drop",
        "source",
        "options",
        "quantities",
        "own_codes",
        *OF_THE_OUTCOME,
    }
    found = {
        **data.model_dump(mode="json", include=kept, exclude_defaults=True),
        next(
            (k for k in ("favourable", "adverse") if getattr(data, k)), "positive"
        ): schema.favourable,
        "bands": {column.name: list(column.cuts) for column in grouping if column.cuts},
        "columns": columns,
    }
    tree = {"data": {key: value for key, value in found.items() if value or value == 0}}
    unused = [
        name
        for name in frame.columns
        if name not in (*columns, data.unit, pictured and options_of(data).column)
    ]
    comment = f"# Left out: {json.dumps(unused, ensure_ascii=False)}\n" if unused else ""
    if given:
        comment += (
            f"# No part of a study, so put these in the site's table.yaml: {', '.join(given)}\n"
        )
    return HEADING + comment + as_yaml(tree)


def as_yaml(tree: dict[str, Any]) -> str:
    """Settings as YAML for people to read: in their own order, with simple lists on one line."""
    return yaml.safe_dump(tree, sort_keys=False, default_flow_style=None, allow_unicode=True)
