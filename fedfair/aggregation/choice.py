"""The one place where a run's settings become its aggregator."""

from fedfair.aggregation.aggregator import Aggregator
from fedfair.aggregation.noised.aggregator import Noised
from fedfair.aggregation.open import Open
from fedfair.aggregation.secure import SecureSum
from fedfair.aggregation.suppressed import Suppressed
from fedfair.party.study import Study


def choose_aggregator(study: Study) -> Aggregator:
    """The aggregator that the study's `silos` and `privacy` settings call for."""
    privacy = study.experiment.privacy
    if not study.experiment.silos:
        return Open(study)
    exact = SecureSum(study) if privacy.secure else Suppressed(study)
    return Noised(exact) if privacy.epsilon else exact
