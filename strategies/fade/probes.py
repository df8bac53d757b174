"""What does each shared model's representation still reveal? Only a simulation can ask."""

from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.frames import long, name_groups, stack
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import stream, subset
from fedfair.base.registry import find
from fedfair.data.rows import POOLED
from fedfair.party.context import Model, PartyContext, Pool
from fedfair.protocol.jobs import Job
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Statistic, axes

from .strategy import Fade

MOST_ROWS = 6000  # to train on, and to test on
PICTURE_BINS = 32  # along each side


class Probe(Statistic):
    """How well a new network guesses the group from the representation, and a picture of it."""

    auc: Annotated[np.ndarray, axes("attribute")]
    picture: Annotated[np.ndarray, axes("attribute group x y")]
    collapse: float

    def release(self, policy: Policy) -> None:
        """Release nothing, since only a simulation makes a probe."""


class Probes(Analysis):
    """Makes the tables `probes` and `pictures`, for every shared model of a run that has FADE."""

    needs = frozenset({"pooled rows"})

    def covers(self, job: Job) -> bool:
        return job.audited and not job.alone and self._has_adversary

    def measure(self, party: PartyContext, model: Model) -> Probe:
        from .probing import collapse, group_auc, picture, representations  # slow to import

        assert isinstance(party, Pool) and model.weights is not None
        seed, rng = party.job.seed, stream("probe", party.job.seed)
        train, test = party.sample("train"), party.sample("test")
        owners = np.repeat(
            np.arange(len(party.members)), [len(p.sample("test")) for p in party.members]
        )
        fit, held = (rng.permutation(len(each))[:MOST_ROWS] for each in (train, test))
        seen, _ = representations(self.study.pytorch, model.weights, train.features[fit])
        unseen, predictions = representations(
            self.study.pytorch, model.weights, test.features[held]
        )
        pairs = zip(train.groups[fit].T, test.groups[held].T, strict=True)
        weights = subset(test.weights, held)
        return Probe(
            auc=np.array(
                [group_auc(seen, known, unseen, asked, seed, weights) for known, asked in pairs]
            ),
            picture=picture(unseen, test.groups[held], self.schema.group_count, PICTURE_BINS),
            collapse=collapse(owners[held], test.labels[held], predictions),
        )

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """The picture is of the first seed's test rows."""
        probes, pictures, grid = [], [], {"x": range(PICTURE_BINS), "y": range(PICTURE_BINS)}
        for model, by_party in found.by_party(self.name).items():
            for seed, probe in enumerate(by_party[POOLED]):
                axes = {"seed": seed, "model": model, "attribute": found.attributes}
                probes.append(long(axes, {"probe_auc": probe.auc}).assign(collapse=probe.collapse))
            frame = long(
                {"model": model, **found.group_axes, **grid}, {"rows": by_party[POOLED][0].picture}
            )
            pictures.append(name_groups(frame[frame["rows"] > 0], self.schema))
        return {
            "probes": stack(probes, "seed model attribute probe_auc collapse"),
            "pictures": stack(pictures, "model attribute group x y rows"),
        }

    @cached_property
    def _has_adversary(self) -> bool:
        kinds = (find("strategy", each.strategy) for each in self.experiment.variants.values())
        return any(isinstance(kind, type) and issubclass(kind, Fade) for kind in kinds)
