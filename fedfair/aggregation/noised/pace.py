"""Choose the steps, the learning rate and the clipping that suit a budget and the sites' rows.

The constants were chosen on other tables than those that the manual reports on. `python
benchmarks/private_training.py constants` tries other values of each there.
"""

import math

from fedfair.aggregation.noised.costs import Costs
from fedfair.base.arrays import Array
from fedfair.party.study import Study
from fedfair.protocol.messages import Pace

# The deviation of the noise that all steps together leave on one weight. Training for longer
# would add more noise than it learns.
WEIGHT_NOISE = 0.12
CLIPPED = 0.6  # of a usual gradient's length. A row that is shorter gets less for the same noise.
MOST_STEPS = 8  # in a round, as sites drift apart in between
PIXELS_LENGTH = 4.0  # of a row's gradient, where the inputs say nothing of it


def choose_pace(study: Study, costs: Costs, sites: int, labels: Array, variances: Array) -> Pace:
    """The settings that are `auto`, from the rows by label and the variances of the inputs."""
    privacy, rounds = study.experiment.privacy, study.experiment.rounds
    # A usual row's gradient, for each unit of its error: two logits read its inputs and a 1.
    length = PIXELS_LENGTH if study.schema.pixels else math.sqrt(2 * (1 + variances.sum()))
    clip_norm = CLIPPED * length if privacy.clip_norm == "auto" else privacy.clip_norm
    rows = labels.sum()
    noise = 2 * clip_norm * math.sqrt(sites / (rounds * costs.each["training"])) / rows
    summed_rate = WEIGHT_NOISE / noise / rounds  # over the steps of one round
    # A longer step could overshoot, by the curvature of the loss.
    impurity = max(1 - ((labels / rows) ** 2).sum(), 0.05)
    fastest = 4 / (impurity * length * min(clip_norm, length))
    rate = fastest if privacy.learning_rate == "auto" else privacy.learning_rate
    steps = privacy.steps
    if steps == "auto":
        steps = min(math.ceil(summed_rate / rate), MOST_STEPS)
    if privacy.learning_rate == "auto":
        rate = min(rate, summed_rate / steps)
    return Pace(steps, float(rate), float(clip_norm))
