"""How well one model does on one seed's rows, at a party or pooled over parties.

It also words the reasons that tables give for a gap that cannot be computed.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from msgspec.structs import replace

from fedfair.analyses.quality import crowded_scores
from fedfair.analyses.quality.crowded_scores import ByBar, Scores
from fedfair.config.scores import score_name
from fedfair.metrics.bars import merged
from fedfair.metrics.gaps import ACCURACY, SELECTION
from fedfair.metrics.metric import Rate
from fedfair.metrics.risk import Calibration
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator
from fedfair.metrics.tally import Tally
from fedfair.party.study import Study
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import ByFigure, ByMetric, Counted, axes

ByScore = Annotated[np.ndarray | None, axes("attribute group label decision bin")]


class Score(Counted):
    """Each figure by group and then for everyone, the gaps, and counts by score.

    It is of one model on one seed's test or validation rows. `tally` has each measure as a
    numerator and a denominator, and `gaps` is shaped (attribute, metric).
    """

    stored_as: ClassVar[str] = "fedfair.analyses.scores:Score"

    tally: ByFigure
    gaps: ByMetric
    among: Literal["test", "validation"]
    # The groups' totals that count toward the gaps. They never leave.
    counting: Annotated[np.ndarray | None, axes("attribute figure group")]
    counts: ByScore = None  # only if a measure needs them
    bars: ByBar = None  # finer counts, where scores crowd
    people: ByScore = None  # behind weighted counts. They leave a site only in a secure sum.

    @classmethod
    def of(
        cls, tabulator: Tabulator, said: ModelOutputs, among: Literal["test", "validation"]
    ) -> Self:
        """Count a model's outputs, `said`, on the tabulator's rows.

        The tabulator must have been made with `everyone=True`.
        """
        tally, metrics = tabulator.tally(said), tabulator.metrics
        counted, counts = (
            tabulator.counting(tally)[:-1],
            tabulator.histogram(said) if metrics.binned else None,
        )
        gaps = metrics.gaps(counted.rates())
        people = tabulator.headcounts(said) if metrics.binned else None
        return cls(tally, gaps, among, counted.rows, counts, tabulator.bars(said), people)

    @property
    def accuracy(self) -> float:
        """The accuracy over all labelled rows, or NaN if those counts are withheld."""
        return self.tally.rates()[-1, ACCURACY, 0]

    @property
    def _scores(self) -> Scores:
        return Scores(self.counts, self.people, self.bars)

    def release(self, policy: Policy) -> Self:
        assert self.counting is not None
        withheld = {"tally": policy.withheld_cells(self.tally.rows, self.among)}
        gaps = policy.gaps(self.gaps, self.counting, self.among)
        shown = replace(self, tally=self.tally.keep(~withheld["tally"]), gaps=gaps, counting=None)
        if self.counts is not None:
            shown.counts, withheld["counts"] = policy.histogram(
                self.counts, self.among, self.people
            )
        bars = crowded_scores.released(self._scores, shown.counts, policy)
        return replace(shown, bars=bars, people=None, withheld=withheld)

    def summand(self, policy: Policy) -> Self:
        bars = crowded_scores.summand(self._scores)
        return replace(self, gaps=np.zeros_like(self.gaps), counting=None, bars=bars)

    def totalled(self, policy: Policy) -> Self:
        """Compute the gaps of a secure sum, and then withhold its small counts.

        A gap that needs the histograms of scores is left as NaN, for `pool` to compute.
        """
        rules = policy.rules_with(self.tally.hits.shape[1])
        tally, sound = policy.with_the_few(self.tally, self.among)
        counted, known = (
            _counting(tally, rules),
            sound & (rules.metrics.additive | (self.counts is None)),
        )
        gaps = np.where(known, rules.metrics.gaps(counted.rates()), np.nan)
        shown = replace(self, gaps=gaps, counting=counted.rows, bars=None).release(policy)
        return replace(shown, bars=crowded_scores.totalled(self._scores, shown.counts, policy))


def pool(scores: Sequence[Score], rules: Rules) -> Score:
    """Add up the parties' counts, and compute the gaps of the total."""
    tally = reduce(add, (score.tally for score in scores))
    if scores[0].counts is not None:  # for measures such as AUROC, which is no mean of the parties'
        counts = reduce(np.add, (np.asarray(score.counts) for score in scores))
        tally = rules.metrics.rebinned(tally, counts, merged(score.bars for score in scores))
    counted = _counting(tally, rules)
    return Score(tally, rules.metrics.gaps(counted.rates()), scores[0].among, counted.rows)


def _counting(tally: Tally, rules: Rules) -> Tally:
    return tally.keep(rules.estimable(tally.rows, tally.rows[-1, SELECTION, 0]))[:-1]


def why_missing(gap: str, study: Study) -> str:
    """Say in words which rows the metric called `gap` needs, for a table in which it is blank."""
    if study.schema.classes and gap != "accuracy_gap":
        return "a label with more than two values has no positive one"
    floors, rows = study.experiment.groups, study.metrics.all[study.metrics.names.index(gap)].rows
    least = f"{floors.min_rows} or more " * (floors.min_rows > 1)
    share = f" and over {floors.min_share:.3g} of all test rows" if floors.min_share else ""
    followed = ", and that many followed to the horizon" * study.rules().censored
    return f"fewer than two groups have {least}{rows}{share}{followed}"


def untold(metric: str, study: Study, *models: str) -> str:
    """Say why one of these models can never have this metric, however many rows there are.

    For example, AUROC cannot be computed from a column that holds only decisions. The result is
    empty if there is no such reason.
    """
    metrics = study.metrics
    figures = metrics.figures_of.get(metric) or [metrics.columns.index(metric)]
    sent = all(isinstance(metrics.figures[at], Rate | Calibration) for at in figures)
    if not (sent or study.mode.offers("exact counts")):
        return "under a privacy budget, sites send only counts of decisions, and calibration"
    for score in filter(None, map(study.score_of, models)):
        if {*figures} & ({*metrics.scored} - {*metrics.told(score.tells)}):
            held = (
                "decisions, and no scores" if score.tells == "decision" else "points, and no risks"
            )
            return f"'{score_name(study.experiment.scores[score.name])}' holds {held}"
    return ""
