"""Every exact count or sum that a coordinator stores, or that a site is sent, as an equation.

Each person has an unknown for being there, one for each model's decision, and one for each other
number that is summed. A figure becomes an equation only if the true rows give it exactly, since a
blurred or rounded one determines nothing. A cell with nobody in it has no unknowns, so a reader is
taken to know every zero. The study has five seeds, which test each row once.
"""

from collections import Counter, defaultdict
from itertools import combinations, product

import numpy as np
from equations import determined
from scipy.special import softmax
from support import rows_of

from fedfair.analyses.joining.subgroups import groupings
from fedfair.base import codec
from fedfair.data.rows import POOLED
from fedfair.party.reweighing import balancing_weights
from fedfair.party.study import Study
from fedfair.protocol import messages as wire
from fedfair.runs.checkpoints import Checkpoint
from fedfair.runs.folder import RunFolder

FLAG = "rare"  # the column that holds a planted flag
GAPS = {"dp_gap": "selection_rate", "opportunity_gap": "sensitivity", "accuracy_gap": "accuracy"}
GAPS |= {"specificity_gap": "specificity", "ppv_gap": "ppv"}

WORDS = "words, settings or a model's weights"
OF_OTHERS = "worked out from tables that are modelled"
BLURRED = "a site's own figures, which it rounds or blurs"
OTHER_DECISIONS = "gaps under other decisions, which are released as those of `verdicts` are"
ALL_ROWS = "figures of all training or validation rows together, and gaps as in `verdicts`"
# What holds no exact count or sum over some of the people, and why.
HARMLESS_TABLES = {
    **dict.fromkeys(["answers", "benefits", "comparison", "correlations", "proxies"], OF_OTHERS),
    **dict.fromkeys(["group_verdicts", "shortfalls", "sweep"], OF_OTHERS),
    **dict.fromkeys(["kept_rounds", "group_cuts", "update_terms"], WORDS),
    **dict.fromkeys(["sources", "missing_rates", "repairs", "disjoint"], BLURRED),
    **dict.fromkeys(["cuts", "shrinking", "scaling", "what_if"], OTHER_DECISIONS),
    **dict.fromkeys(["influence", "cumulative_influence"], "changes in gaps, added over rounds"),
    "rounds": ALL_ROWS,
    "reliance": "a mean over a sample of all test rows, with no group",
    "within_parties": "differences of rates, under weights that are not stored",
}
EMPTY_TABLES = {"classes", "compared_groups", "probes", "pictures", "what_if_served"}  # here
HARMLESS_STATISTICS = {
    **dict.fromkeys(["Cut", "Repaired", "Disjoint"], BLURRED),
    "Scaled": OTHER_DECISIONS,
}
HARMLESS_TRACES = {
    "learning": ALL_ROWS,
    "dynamics": "norms of weights, and gaps as in `verdicts`",
    "influence": "changes in gaps, and each party's rows in all",
    "attribution": HARMLESS_TABLES["reliance"],
}


class Truth:
    """The rows, and what each model says of each when it is tested."""

    def __init__(self, sites, result):
        self.table, self.result = sites.table.reset_index(drop=True), result
        self.size, self.cases = len(self.table), self.table.outcome.to_numpy() == 1
        self.figures = Study(result.experiment, result.schema).metrics.columns
        self.parts = defaultdict(lambda: np.zeros(self.size, bool))
        self.decisions, self.risks = (defaultdict(lambda: np.zeros(self.size)) for _ in range(2))
        for name in sites.folders:
            own = sites.own(name, result)
            for seed, part in product(range(5), ("train", "validation", "test")):
                self.parts[part, seed][rows_of(self.table, part, name, seed).index] = True
            for seed, model in product(range(5), result.models):
                rows = rows_of(self.table, "test", name, seed)
                logits, margins = own.model(model, seed, name).say(rows)
                self.decisions[model][rows.index] = margins > 0
                self.risks[model][rows.index] = softmax(logits, axis=1)[:, 1]
        for seed in range(5):
            self.parts["fitting", seed] = self.parts["train", seed] | self.parts["validation", seed]
        assert (sum(self.parts["test", seed] for seed in range(5)) == 1).all()
        self.sites = {name: (self.table.site == name).to_numpy() for name in sites.folders}
        self.groups = {POOLED: {POOLED: np.ones(self.size, bool)}}
        for each in list(groupings(result.schema))[1:]:
            first, *others = (self.table[column] for column in each.name.split("+"))
            names = first.str.cat(others, sep=", ") if others else first
            self.groups[each.name] = {g: names.isin([g]).to_numpy() for g in each.groups}

    def people(self, party=POOLED, attribute=POOLED, group=POOLED, seed=None, part="test"):
        found = self.groups[POOLED if group == POOLED else attribute][group]
        found = found if party == POOLED else found & self.sites[party]
        return found if seed is None else found & self.parts[part, seed]

    def cells(self, attributes):
        """(place, attribute, group) along a statistic's first axes. Everyone may come last."""
        own = [(each.name, each.groups) for each in self.result.schema.attributes]
        for at, (attribute, groups) in enumerate([*own, (POOLED, [POOLED])][:attributes]):
            yield from (((at, place), attribute, group) for place, group in enumerate(groups))

    def fraction(self, figure, people):
        """A rate's numerator and denominator, as coefficients by (there or flagged, person)."""
        there, flagged = np.eye(2)[..., None] * people
        cases, others = self.cases, ~self.cases
        return {
            "selection_rate": (flagged, there),
            "true_positive_rate": (flagged * cases, there * cases),
            "sensitivity": (flagged * cases, there * cases),
            "false_positive_rate": (flagged * others, there * others),
            "specificity": ((there - flagged) * others, there * others),
            "accuracy": (flagged * cases + (there - flagged) * others, there),
            "ppv": (flagged * cases, flagged),
            "outcome_rate": (there * cases, there),
        }.get(figure)

    def value(self, model, coefficients):
        return coefficients[0].sum() + coefficients[1] @ self.decisions[model]

    def terms(self, model, figure):
        """What each person adds to a mean that is no share of a count."""
        errors = self.risks[model] - self.cases
        return {"brier": errors**2, "calibration": errors}.get(figure)


class Knowledge:
    """One reader's equations. `sources` counts them by the table or statistic that gave them."""

    def __init__(self, truth):
        self.truth, self.sources = truth, Counter()
        self._counts, self._decisions, self._sums = {}, defaultdict(dict), defaultdict(dict)

    def reveals(self, planted, own=None):
        """Equations that add up to a count or sum over the planted people alone, if any do.

        The reader knows all about its `own` people.
        """
        unknown = np.ones(self.truth.size, bool) if own is None else ~own
        for system in (self._counts, *self._sums.values()):
            if found := determined({k: e[unknown] for k, e in system.items()}, planted[unknown]):
                return found
        counts = {name: np.outer([1, 0], each) for name, each in self._counts.items()}
        for system in self._decisions.values():
            both = {name: each[:, unknown].ravel() for name, each in (counts | system).items()}
            if found := determined(both, np.tile(planted[unknown], 2)):
                return found
        return []

    def count(self, name, people, stated):
        """Returns whether it is exact. A withheld count may read 0, so 0 says nothing."""
        if exact := bool(people.any() and abs(stated - people.sum()) < 1e-6):
            self._note(self._counts, name, people)
        return exact

    def total(self, name, model, coefficients, stated, shown=False):
        """A count of decisions. 0 is one only where its cell is `shown`."""
        exact = abs(stated - self.truth.value(model, coefficients)) < 1e-6
        if exact := bool(exact and (stated or shown)):
            self._linear(name, model, coefficients)
        return exact

    def rate(self, name, model, figure, people, stated):
        if np.isnan(stated) or not people.any():
            return
        if (terms := self.truth.terms(model, figure)) is not None:
            if np.isclose(stated, terms[people].mean(), 1e-5, 1e-7):
                self.sum(name, (model, figure), people)
        elif fraction := self.truth.fraction(figure, people):
            above, below = (self.truth.value(model, each) for each in fraction)
            if below and abs(stated - above / below) < 1e-9:
                self._linear(name, model, fraction[0] - above / below * fraction[1])
                if 0 < above < below:  # an exact fraction gives its denominator away
                    self._linear(f"{name}'s denominator", model, fraction[1])

    def gap(self, name, model, figure, groups, stated):
        """An exact gap is a fraction too, which gives away the counts of its two groups."""
        if not stated > 0:
            return
        fractions = [self.truth.fraction(figure, each) for each in groups]
        sizes = [[self.truth.value(model, each) for each in own] for own in fractions]
        rates = {at: above / below for at, (above, below) in enumerate(sizes) if 0 < above < below}
        pairs = combinations(rates, 2)
        ends = [(a, b) for a, b in pairs if abs(abs(rates[a] - rates[b]) - stated) < 1e-9]
        # A rounded gap can be the true one by chance, and two pairs can be equally far apart.
        for at in ends[0] if len(ends) == 1 and round(stated, 3) != round(stated, 9) else ():
            for side, coefficients in enumerate(fractions[at]):
                self._linear(f"{name}, group {at}, side {side}", model, coefficients)

    def sum(self, name, of, people):
        """Of a number that has unknowns of its own."""
        if people.any():
            self._note(self._sums[of], name, people)

    def attribution(self, name, model, column, people, stated):
        """A column's attribution is measured from its mean, so a rare flag's is its holders'."""
        if abs(stated) > 1e-9:
            holders = self.truth.table[FLAG].to_numpy() == 1 if column == FLAG else True
            self.sum(name, (model, "attribution", column == FLAG), people & holders)

    def _linear(self, name, model, coefficients):
        if coefficients[1].any():
            self._note(self._decisions[model], name, coefficients)
        else:
            self._note(self._counts, name, coefficients[0])

    def _note(self, system, name, coefficients):
        system[name] = coefficients
        self.sources[name.split()[0]] += 1


def stored(truth):
    """What the coordinator's folder gives. Anything there that is not accounted for fails."""
    known, folder = Knowledge(truth), truth.result.path
    for name in sorted(path.stem for path in folder.glob("*.csv")):
        table = truth.result.read(name)
        if name in TABLES:
            TABLES[name](known, name, table)
        else:
            assert name in HARMLESS_TABLES or (name in EMPTY_TABLES and table.empty), name
    for path in sorted({*folder.rglob("*.msgpack")} - {RunFolder(folder).pinned_scalers}):
        model, seed = path.stem.rsplit("-seed", 1)
        checkpoint = codec.read(path, Checkpoint)
        assert not checkpoint.traces.keys() - HARMLESS_TRACES.keys(), path
        assert not (checkpoint.state and checkpoint.state.memory), path
        for by_party in checkpoint.measured.values():
            for party, packed in by_party.items():
                _statistic(known, packed.open(), model, int(seed), party, "test")
    return known


def sent_to(name, sites, truth):
    """What a site learns from its requests.

    They also hold models, the means of numeric columns over all training rows, and the mean of
    the other sites' rounded skews. None of those is a sum over some of the people.
    """
    known = Knowledge(truth)
    for body in (request.body for site, request, _ in sites.received if site == name):
        for seed, stated in getattr(body, "pooled", wire.Pooled()).prevalences.items():
            people = truth.people(seed=seed, part="fitting")
            known.rate(f"prevalences {seed}", None, "outcome_rate", people, stated)
        for task in getattr(body, "tasks", ()):
            for packed in filter(None, (task.pooled, task.final and task.final.pooled)):
                _statistic(known, packed.open(), task.job.model, task.job.seed, POOLED, "fitting")
            for objective in task.objectives.values():
                if objective.cell_weights is not None:
                    _cell_weights(known, objective, task.job.seed)
    return known


def _cell_weights(known, objective, seed):
    """Each is a fraction of counts by group and label, which exact ones give away."""
    truth, weights = known.truth, objective.cell_weights
    weights = weights.reshape(-1, *weights.shape[-2:])
    for at, own in zip(np.atleast_1d(objective.attribute), weights, strict=True):
        attribute = truth.result.schema.attributes[at]
        groups = (truth.people(POOLED, attribute.name, g, seed, "train") for g in attribute.groups)
        cells = np.array([[each & ~truth.cases, each & truth.cases] for each in groups])
        own = own[: len(cells)]
        counts = cells.sum(axis=-1) * (own != 1).any(axis=1, keepdims=True)
        if np.allclose(own, balancing_weights(counts, 1), 1e-6, 0):
            for group, label in np.ndindex(counts.shape):
                name = f"cell_weights {seed} {attribute.groups[group]} label {label}"
                known.count(name, cells[group, label], counts[group, label])


def _statistic(known, statistic, model, seed, party, part):
    kind, truth = type(statistic).__name__, known.truth
    if kind in HARMLESS_STATISTICS:
        return
    assert kind in STATISTICS, kind
    for place, attribute, group in truth.cells(len(truth.result.schema.attributes) + 1):
        name = f"{kind} {model} seed {seed} {party} {attribute}={group}"
        people = truth.people(party, attribute, group, seed, part)
        STATISTICS[kind](known, name, statistic, place, model, people)


def _by_label(known, name, people, stated):
    """Returns whether each is exact."""
    cases = known.truth.cases
    return [known.count(f"{name} label {y}", people & (cases == y), stated[y]) for y in (0, 1)]


def _histogram(known, name, statistic, place, model, people):
    """Rows are moved between its bins, so only their sums are exact."""
    if place[0] < len(statistic.counts):
        _by_label(known, name, people, statistic.counts[place].sum(axis=-1))


def _attributions(known, name, statistic, place, model, people):
    if place[0] < len(statistic.rows):
        known.count(name, people, statistic.rows[place])
        known.count(f"{name} histogram", people, statistic.histogram[place].sum())
        sums = np.abs(statistic.sums[:, place[0], place[1]]).max(axis=0)
        for column, stated in zip(known.truth.result.schema.columns, sums, strict=True):
            known.attribution(f"{name} {column.name}", model, column.name, people, stated)


def _final_metrics(known, name, statistic, place, model, people):
    truth, score, (attribute, group) = known.truth, statistic.score, place
    for at, figure in enumerate(truth.figures):
        hits, total = (e[attribute, at, group] for e in (score.tally.hits, score.tally.totals))
        if fraction := truth.fraction(figure, people):
            shown = known.total(f"{name} {figure} totals", model, fraction[1], total)
            known.total(f"{name} {figure} hits", model, fraction[0], hits, shown)
        elif known.count(f"{name} {figure} totals", people, total):
            known.rate(f"{name} {figure}", model, figure, people, hits / total)
    if score.counts is not None:
        counts = score.counts[place].sum(axis=-1)  # by label and decision
        for label, shown in enumerate(_by_label(known, name, people, counts.sum(axis=-1))):
            flagged = np.outer([0, 1], people & (truth.cases == label))
            known.total(f"{name} label {label} flagged", model, flagged, counts[label, 1], shown)
    if attribute == len(score.gaps):
        _by_label(known, f"{name} classes", people, statistic.classes.totals)
        for label, figure in enumerate(("specificity", "sensitivity")):
            right = truth.fraction(figure, people)[0]
            known.total(f"{name} class {label} hits", model, right, statistic.classes.hits[label])


def _rows(known, table, frame):
    """Each row of a table, with a name for it and the people that it is about."""
    keys = [key for key in ("model", "seed", "party", "attribute", "group") if key in frame]
    if known.truth.result.experiment.privacy.aggregation == "plain":
        # The pool's figures are then sums of what each site shows, which the other rows have.
        frame = frame[frame.party != POOLED]
    for row in frame.to_dict("records"):
        about = {key: row[key] for key in keys if key != "model"}
        yield " ".join([table, *(str(row[key]) for key in keys)]), row, known.truth.people(**about)


def _gaps(known, name, row, people, model, stated):
    groups = [people & each for each in known.truth.groups[row["attribute"]].values()]
    for gap in GAPS.keys() & stated.keys():
        known.gap(f"{name} {gap} of {model}", model, GAPS[gap], groups, stated[gap])


def _figures_table(known, table, frame):
    for name, row, people in _rows(known, table, frame):
        known.count(name, people, row["rows"])
        for figure in (*known.truth.figures, "sensitivity"):
            known.rate(f"{name} {figure}", row["model"], figure, people, row.get(figure, np.nan))
        _gaps(known, name, row, people, row["model"], row)


def _verdicts_table(known, table, frame):
    for name, row, people in _rows(known, table, frame):
        for model, stated in ((row["model"], row["joined"]), ("standalone", row["standalone"])):
            known.rate(f"{name} {row['metric']} of {model}", model, row["metric"], people, stated)
            _gaps(known, name, row, people, model, {row["metric"]: stated})


def _make_up_table(known, table, frame):
    for name, row, people in _rows(known, table, frame):
        known.count(name, people, row["rows"])
        known.count(f"{name} party", known.truth.people(row["party"]), row["rows"] / row["share"])
        known.rate(f"{name} rate", None, "outcome_rate", people, row["favourable_rate"])


def _served_table(known, table, frame):
    for name, row, people in _rows(known, table, frame):
        model, measure, stated = row["model"], row["measure"], row.get("joined", row.get("after"))
        if not known.count(name, people, row["rows"]):
            continue
        known.count(f"{name} cases", people & known.truth.cases, row["cases"])
        known.rate(f"{name} {measure}", model, measure, people, stated)
        if measure == "cases_found":
            found = known.truth.fraction("sensitivity", people)[0]
            known.total(f"{name} found", model, found, stated, shown=True)
        if measure == "net_benefit" and np.isfinite(stated):  # exact where its rows are
            known.sum(f"{name} {measure}", (model, measure), people)


def _summed(frame, columns):
    keys = ["model", "party", "attribute", "group"]
    return frame.groupby(keys)[columns].sum().reset_index()


def _scores_table(known, table, frame):
    for name, row, people in _rows(known, table, _summed(frame, ["unfavourable", "favourable"])):
        _by_label(known, name, people, [row["unfavourable"], row["favourable"]])


def _spread_table(known, table, frame):
    for name, row, people in _rows(known, table, _summed(frame, ["rows"])):
        known.count(name, people, row["rows"])


def _attributions_table(known, table, frame):
    for name, row, people in _rows(known, table, frame):
        column, stated = row["column"], row["mean_absolute"]
        # A flag's attribution is its holders', whichever other rows the mean is over.
        if known.count(name, people, row["rows"]) or column == FLAG:
            known.attribution(f"{name} {column}", row["model"], column, people, stated)


def _curves_table(known, table, frame):
    """Flagging everyone gives the outcome's rate. The curve itself is of the same people."""
    firsts = frame.drop_duplicates(["model", "party", "attribute", "group"])
    for name, row, people in _rows(known, table, firsts):
        rate = row["treat_all"] * (1 - row["threshold"]) + row["threshold"]
        known.rate(name, None, "outcome_rate", people, rate)


TABLES = {
    **dict.fromkeys(["groups", "performance", "metrics"], _figures_table),
    **dict.fromkeys(["served", "update_gains"], _served_table),
    "verdicts": _verdicts_table,
    "make_up": _make_up_table,
    "scores": _scores_table,
    "attributions": _attributions_table,
    "attribution_spread": _spread_table,
    "decision_curves": _curves_table,
}
STATISTICS = {
    "Histogram": _histogram,
    "Attributions": _attributions,
    "FinalMetrics": _final_metrics,
}
