"""Columns that look like a follow-up time or a sampling weight, though no setting says so.

As an input, a time gives the outcome away. Left unread, either makes every result wrong.
"""

import re
import shlex
from collections.abc import Collection

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import in_prose, listed
from fedfair.config.data import Data
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.numbers import parse
from fedfair.data.columns.personal import words
from fedfair.errors import InputError

SPAN = "time|days?|weeks?|months?|years?|yrs|duration|length"
ENDPOINT = "os|dss|dfi|dfs|pfi|pfs|rfs|efs|fu|fup|follow ?up|surv|survival|event|death|relapse"
ENDPOINT += "|recurrence|progression|last (contact|follow ?up|seen)|censor(ing|ed)?|observation"
FOLLOW_UP = re.compile(
    rf"(.* )?({ENDPOINT}) ?(in )?({SPAN})( to| days| months| years)?"
    rf"|(t|{SPAN}) (to |until |of |at )?({ENDPOINT})( in)?( ({SPAN}))?"
    rf"|t|tte|stime|time( in)?( ({SPAN}))?|follow ?up|person ({SPAN})|time at risk"
    r"|.*\b(event|recurrence|relapse|progression)( dx)? days to"
)
BARE_SPAN = re.compile(rf"{SPAN}|tenure")  # only beside a label that is named for an event
EVENT = re.compile(r"\b(e|event|status|cens\w*|cnsr|dead|death|died|failure|relapse|churn)\b")
SAMPLING = re.compile(
    r"(.* )?(sampl(e|ing)|survey|svy|design|person|pop(ulation)?|final|household|hh|freq(uency)?"
    r"|probability|analysis|raking|discharge sample|ipw|iptw|ipcw|case|row|obs) ?(weights?|wgt|wt)"
    r"|[pfs] ?(weight|wt)|ip[tc]?w|wt(mec|int|saf|dr|fa|ss)\w*( \w+)?|p?wgtp\d*"
    r"|fnlwgt|(per|hh|disc|llcp|sl|asec)wt\w*|dweight|pspwght|anweight"
)
BARE_WEIGHT = re.compile(r"w|wt|wgt|weights?")
FEW = 10  # values, as a tumour's stage T has
BODIES = (2, 400), (500, 5000)  # a median weight: in kilograms or pounds, or a baby's in grams
WIDEST_BODIES = 5  # the ratio of the heavy to the light among people's own weights


def with_roles_settled(
    frame: pd.DataFrame, data: Data, origin: str, notes: list[str], others: Collection[str] = ()
) -> Data:
    """Refuse a table with a column that looks like a time or a weight, until the settings say.

    If they already name a time or a weight, any further column of that kind is added to `drop` in
    the settings that are returned. `others` are columns that have some other role.
    """
    said = {data.party, data.label, data.unit, *data.weighing_columns, *data.features, *others}
    said |= {*data.drop, *data.numeric, *data.categorical, *data.period, *data.unscaled}
    said |= {*sensitive_columns(data, frame)}
    # Declared columns are each the user's own choice, and no other is read.
    unsaid = [] if data.columns else [name for name in frame.columns if name not in said]
    times = [name for name in unsaid if _is_follow_up(frame, name, data)]
    weights = [name for name in unsaid if _is_sampling_weight(frame[name], data)]
    questions = []
    if times and not data.time:
        times.sort(key=lambda name: _event_of(frame, name) != data.label)
        option = f"--time {shlex.quote(times[0])} --horizon N, to predict the event by the time N"
        questions.append(_question(times, "a follow-up time", option, origin))
    if weights and not data.weight:
        option = f"--weight {shlex.quote(weights[0])}"
        questions.append(_question(weights, "a sampling weight", option, origin))
    if questions:
        raise InputError("\n".join(questions))
    events = [each for name in times if (each := _event_of(frame, name)) in unsaid]
    if dropped := list(dict.fromkeys([*times, *filter(None, events), *weights])):
        notes.append(
            f"Left out as further follow-up or weights: {listed(dropped, 30)} (data.numeric)."
        )
    return data.model_copy(update={"drop": [*data.drop, *dropped]}) if dropped else data


def _question(names: list[str], what: str, option: str, origin: str) -> str:
    if len(names) > 1:
        said = f"{in_prose(map(repr, names))} each look like {what}. If so, give {option}"
        said, joined, them = f"{said}, and the others are left out", "COL,COL", "any"
    else:
        said = f"'{names[0]}' looks like {what}. If so, give {option}"
        joined, them = shlex.quote(names[0]), "it"
    return (
        f"{origin}: {said}. If not, add --set data.numeric={joined} to keep {them} as an input, or "
        f"--set data.drop={joined} to leave {them} out."
    )


def _is_follow_up(frame: pd.DataFrame, name: str, data: Data) -> bool:
    heading = words(name)
    is_named = FOLLOW_UP.fullmatch(heading) or _event_of(frame, name)
    if not (is_named or (BARE_SPAN.fullmatch(heading) and EVENT.search(words(data.label)))):
        return False
    numbers = _numbers(frame[name], data)
    if len(np.unique(numbers)) <= (FEW if heading == "t" else 2):
        return False
    early, late = np.quantile(numbers, [0.01, 0.99])
    return bool(0 <= 2 * early < late)  # unlike a temperature, or a calendar year


def _event_of(frame: pd.DataFrame, name: str) -> str | None:
    """The column of which this one is the time, as OS is for OS.time."""
    stem = re.sub(rf"^(t|{SPAN})( to)? | (t|{SPAN})$", "", words(name))
    if stem == words(name):
        return None
    named = (
        each for each in frame.columns if re.fullmatch(rf"{stem}( status| event)?", words(each))
    )
    return next((each for each in named if frame[each].nunique() <= 3), None)


def _is_sampling_weight(cells: pd.Series, data: Data) -> bool:
    heading = words(cells.name)
    if not (SAMPLING.fullmatch(heading) or BARE_WEIGHT.fullmatch(heading)):
        return False
    numbers = _numbers(cells, data)
    if len(np.unique(positive := numbers[numbers > 0])) < 2 or np.quantile(numbers, 0.01) < 0:
        return False
    light, median, heavy = np.quantile(positive, [0.05, 0.5, 0.95])
    is_body = heavy <= WIDEST_BODIES * light and any(low <= median <= high for low, high in BODIES)
    return not (BARE_WEIGHT.fullmatch(heading) and is_body and len(np.unique(positive)) > FEW)


def _numbers(cells: pd.Series, data: Data) -> Array:
    """None, unless most of its cells hold one."""
    known = without_markers(cells, data).dropna()
    numbers = max((parse(known, mark) for mark in ".,"), key=lambda each: np.isfinite(each).sum())
    is_number = np.isfinite(numbers)
    return numbers[is_number & (2 * is_number.sum() > len(numbers))]
