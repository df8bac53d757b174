"""The typed experiment: everything that decides an audit's results."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from fedfair.base.limits import MAX_SEEDS
from fedfair.base.registry import registered
from fedfair.base.settings import Names, Settings, typed
from fedfair.base.text import suggest
from fedfair.config import attributes, sweeps
from fedfair.config.card import Card
from fedfair.config.data import Data, Split
from fedfair.config.mode import OPEN, SECURE, SUPPRESSED, Mode, noised
from fedfair.config.privacy import Privacy
from fedfair.config.scores import score_name
from fedfair.config.sequels import Evaluated, StartFrom
from fedfair.config.sweeps import Variant
from fedfair.config.threshold import Threshold, ThresholdText
from fedfair.config.training import IMAGES_RATE, PIXELS_NETWORK, Training

LOCAL_UPDATE = "local-update"  # the remedy that a default audit tries
FOLDS = 5  # of given scores, if a repair is to be fitted on some rows and judged on others
Values = Annotated[Names, Field(min_length=1)]
Sweep = Annotated[dict[str, dict[str, Values]], BeforeValidator(sweeps.by_section)]


class Groups(Settings):
    min_rows: PositiveInt = 10
    min_share: float = Field(0.0, ge=0, lt=0.5)


class ModelSettings(Settings):
    kind: Literal["network", "logistic"] = "network"  # of the built-in model
    hidden: PositiveInt = 32
    factory: str | None = None
    backend: Literal["auto", "torch"] = "auto"
    options: dict[str, Any] = {}  # keyword arguments for the factory
    device: str = "auto"

    @property
    def arguments(self) -> dict[str, Any]:
        return typed(self.options)

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.factory and self.kind != "network":
            raise ValueError("kind and factory each say what the model is. Set one.")
        return self


class Explain(Settings):
    """The analyses that say how the bias arises, and how much of the run they sample."""

    enabled: bool = True
    swept: bool = False  # a sweep's points too, with their influence
    rows: PositiveInt = 200
    rounds: PositiveInt = 8
    factors: list[NonNegativeFloat] = [0, 0.1, 0.5, 1, 2, 5, 10]


class Experiment(Settings):
    """An audit's settings.

    The defaults here are part of a study's fingerprint, and so never change. Those that a new
    audit gets in their place are in `config/defaults.py`.
    """

    name: str = Field("audit", min_length=1)
    description: str = ""
    card: Card = Card()
    data: Data = Data()
    split: Split = Split()
    groups: Groups = Groups()
    model: ModelSettings = ModelSettings()
    training: Training = Training()
    standalone: Literal["best", "same"] = "same"  # as the shared model's recipe, or the best one
    rounds: PositiveInt = 50
    seeds: int = Field(5, gt=0, le=MAX_SEEDS)  # how many. A job's seed is its place among them.
    seed_list: list[NonNegativeInt] = []  # if they were listed, and are not 0 and up
    strategies: Names = ["fedavg"]
    settings: dict[str, dict[str, Any]] = {}
    sweep: Sweep = {}
    accuracy_tolerance: NonNegativeFloat = 0.01
    influence: Literal["exact", "gradient", "sources", "off"] = "exact"
    measure_every: PositiveInt = 1
    threshold: ThresholdText = "prevalence"
    averaging: Literal["rates", "gaps"] = "rates"  # over seeds, for the average party's figures
    metric: str = "dp_gap"  # the gap that the answers are about
    goal: Literal["service", "parity"] = "parity"  # that nobody is worse served, or a narrow gap
    metrics: Names = []  # beside the built-in ones, as are these
    analyses: Names = []
    scorers: Names = []  # models that come ready, and are only measured
    score: Names = []  # columns or model files to audit, in place of training anything
    baseline: str | None = None  # the same, for each party's own model
    final: bool = False  # also train each model on all rows
    explain: Explain = Explain()
    without: Names = []
    silos: bool = False  # parties behave as real sites do, which a deployment always sets
    privacy: Privacy = Privacy()
    sites: dict[str, str] = {}  # of a deployment: the fingerprint of each one's key
    left: Names = []  # sites that the run goes on without
    start_from: StartFrom = None
    evaluates: Evaluated | None = None  # then each score is a stored model of that run

    @model_validator(mode="before")
    @classmethod
    def _seeds_may_be_listed(cls, given: Any) -> Any:
        seeds = given.get("seeds") if isinstance(given, dict) else None
        if isinstance(seeds, str) and "," in seeds:
            seeds = [each.strip() for each in seeds.split(",") if each.strip()]
        if not isinstance(seeds, list | tuple | range):
            outdated = seeds and str(len(given.get("seed_list", ()))) != str(seeds)
            return given | {"seed_list": []} if outdated and "seed_list" in given else given
        if len(seeds) > MAX_SEEDS:
            raise ValueError(f"seeds: {len(seeds):,} are listed, and the limit is {MAX_SEEDS:,}.")
        if len({*map(str, seeds)}) < len(seeds):
            raise ValueError("seeds: one is listed twice.")
        usual = [*map(str, seeds)] == [*map(str, range(len(seeds)))]
        return given | {"seeds": len(seeds), "seed_list": [] if usual else list(seeds)}

    @model_validator(mode="before")
    @classmethod
    def _images_have_their_own_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        sections = [given.get(key, {}) for key in ("data", "model", "training")]
        if not all(isinstance(each, dict) for each in sections):
            return given
        data, model, training = sections
        options = data.get("options", {})
        if data.get("source") != "images" or model.get("factory") or not isinstance(options, dict):
            return given
        if not (options.get("backbone") or model.get("kind") == "logistic" or "hidden" in model):
            given = given | {"model": {"factory": PIXELS_NETWORK} | model}
        if training.get("optimizer", "sgd") != "sgd":
            return given
        return given | {"training": {"learning_rate": IMAGES_RATE} | training}

    @model_validator(mode="before")
    @classmethod
    def _privacy_is_among_sites(cls, given: Any) -> Any:
        privacy = given.get("privacy") if isinstance(given, dict) else None
        asked = dict(privacy) if isinstance(privacy, dict | Privacy) else {}
        if asked.get("epsilon") is not None or asked.get("aggregation") == "secure":
            return given | {"silos": True}
        return given

    @model_validator(mode="wrap")
    @classmethod
    def _scores_need_no_training(cls, given: Any, make: Callable[[Any], Self]) -> Self:
        if not (isinstance(given, dict) and given.get("score")):
            return make(given)
        untrained: dict[str, Any] = {"strategies": [], "influence": "off"}
        usual = {key: value for key, value in untrained.items() if key not in given}
        made = make(given | usual | {"seeds": 1, "seed_list": []})
        made.model_fields_set.difference_update(usual)
        # The local update makes folds of its own.
        repaired = {*made.strategies} - {LOCAL_UPDATE} or made.sweep
        return made.model_copy(update={"seeds": FOLDS}) if repaired else made

    @property
    def mode(self) -> Mode:
        """What the server can learn of the parties."""
        privacy = self.privacy
        exact = SECURE if privacy.secure else SUPPRESSED if self.silos else OPEN
        return noised(exact, privacy.epsilon, privacy.delta) if privacy.epsilon else exact

    @property
    def sets_rows_aside(self) -> bool:
        """Whether sites must keep its sums from differing from earlier ones by one site's part."""
        return self.privacy.secure and bool(self.left or self.start_from)

    @property
    def scores(self) -> dict[str, str]:
        """By its name in the tables, each given score as it was asked for."""
        baseline = {"standalone": self.baseline} if self.baseline else {}
        return baseline | {score_name(each): each for each in self.score}

    @property
    def shared_models(self) -> list[str]:
        """All that are compared with training alone, but for the model of pooled rows."""
        return [*map(score_name, self.score), *self.variants, *self.scorers]

    def source_tested(self, model: str) -> str:
        """The model whose source test a remedy goes by: the score that it repairs, or the first."""
        return self.variants[model].score or self.shared_models[0]

    def only_tries(self, model: str) -> bool:
        """Whether it is the local update, there as a remedy for another model."""
        variant = self.variants.get(model)
        return bool(variant and variant.strategy == LOCAL_UPDATE and model != self.shared_models[0])

    @property
    def pairwise(self) -> bool:
        """Whether each party's influence on each other is measured."""
        return self.influence in ("exact", "gradient")

    def trains(self, model: str) -> bool:
        return not self.score and model not in self.scorers

    @property
    def pools_scaling(self) -> bool:
        return self.data.scaling != "per-party" and not self.score

    def attribute(self, name: str | None) -> int:
        """The index of a sensitive attribute, or of the intersection of several."""
        return attributes.one(name, self.data.sensitive)

    def attributes(self, name: str | None) -> tuple[int, ...]:
        return attributes.several(name, self.data.sensitive)

    def with_intersections(self) -> Self:
        """Whatever a mitigation acts on is measured."""
        named = [variant.settings for variant in self.variants.values()]
        if not (more := attributes.intersections(named, self.data.sensitive)):
            return self
        data = self.data.model_copy(update={"sensitive": [*self.data.sensitive, *more]})
        return self.model_copy(update={"data": data})

    def seed(self, place: int) -> int:
        """That which a job's draws come from."""
        return self.seed_list[place] if self.seed_list and place >= 0 else place

    @property
    def seed_values(self) -> list[int]:
        return self.seed_list or list(range(self.seeds))

    def training_of(self, model: str) -> Training:
        if model == "standalone" and self.standalone == "best":
            return self.training.model_copy(update={"keep": "auto"})
        variant = self.variants.get(model)
        return (
            self.training.varied(variant.training)
            if variant and variant.training
            else self.training
        )

    @property
    def trainings(self) -> list[Training]:
        return [self.training, *map(self.training_of, self.variants)]

    def is_swept(self, model: str) -> bool:
        """Whether validation rows are to judge it, so that no post-processor may fit on them."""
        variant = self.variants.get(model)
        return variant is not None and not self.sweep.keys().isdisjoint(
            [variant.family, *sweeps.SECTIONS]
        )

    def explains(self, model: str) -> bool:
        """A sweep's points, and a remedy that is tried, have no influence or attributions."""
        return self.is_offered(model) and not self.only_tries(model)

    def is_offered(self, model: str) -> bool:
        """Whether it is more than a point of a sweep, which is only measured and compared."""
        variant = self.variants.get(model)
        return self.explain.swept or not (variant and variant.point) or model == variant.family

    def measures(self, round_: int) -> bool:
        """Whether gaps and influence are measured after this many rounds."""
        return round_ % self.measure_every == 0 or round_ == self.rounds

    @property
    def variants(self) -> dict[str, Variant]:
        """The federated models by name. A swept strategy has one for each point."""
        training = vars(self.training) if self.sweep else {}
        given = self.strategies, self.settings, self.sweep, training, self.score
        return _variants(json.dumps(given, default=str))

    @model_validator(mode="after")
    def _something_to_audit(self) -> Self:
        if not (self.score or self.strategies):
            raise ValueError("strategies: name one or more.")
        if self.baseline and not self.score:
            raise ValueError("a baseline is what a score is compared with. Name that with --score.")
        trained = {"--without": self.without, "--final": self.final, "--from": self.start_from}
        for option in (option for option, asked in trained.items() if asked and self.score):
            raise ValueError(f"{option} needs training, and an audit of scores trains nothing.")
        if self.evaluates and (self.strategies or self.baseline != "standalone"):
            raise ValueError("evaluates: only `fedfair deploy evaluate` writes such a study.")
        if self.score and self.sweep and len(self.score) > 1:
            raise ValueError("a sweep chooses a repair for one score. Name only one.")
        if Threshold.read(self.threshold).kind == "points" and not self.score:
            raise ValueError(
                "threshold: a risk is cut between 0 and 1, as in 0.2 or 20%. Any other number "
                "is for a --score in points."
            )
        if self.baseline in self.score:
            raise ValueError(f"'{self.baseline}' is both a score and the baseline.")
        return self

    @model_validator(mode="after")
    def _settings_name_strategies(self) -> Self:
        # Settings may outlast a narrower --strategy, but must be some strategy's.
        named = [name for name, settings in self.settings.items() if "strategy" in settings]
        known = [*self.strategies, *named, *registered("strategy")]
        swept = [name for name in self.sweep if name not in sweeps.SECTIONS]
        for section, names in (("settings", self.settings), ("sweep", swept)):
            for name in names:
                if name not in known:
                    raise ValueError(f"{section}.{name} names no strategy. {suggest(name, known)}")
        models = [*self.variants, *self.scorers]
        if reserved := {"standalone", "centralized", "twin"}.intersection(models):
            raise ValueError(f"'{reserved.pop()}' is the name of a baseline, which always runs.")
        models += map(score_name, self.score)
        if reserved := {"standalone", "twin"}.intersection(models):
            raise ValueError(f"no score can be called '{reserved.pop()}'. Is it the --baseline?")
        for name in (name for name in models if models.count(name) > 1):
            raise ValueError(f"two of the strategies, scorers and scores are called '{name}'.")
        return self

    @model_validator(mode="after")
    def _choices_have_rows(self) -> Self:
        try:
            chooses = any(each.chooses_round for each in self.trainings) and not self.score
        except ValidationError as error:
            problem = error.errors()[0]
            key, said = ".".join(map(str, ("training", *problem["loc"]))), problem["msg"]
            raise ValueError(f"a strategy's {key}: {said.removeprefix('Value error, ')}") from None
        if (self.sweep or chooses) and not self.split.validation:
            who = "a sweep" if self.sweep else "training.keep or patience"
            raise ValueError(f"{who} chooses on validation rows, so split.validation cannot be 0.")
        if self.standalone == "best" and self.score:
            raise ValueError("standalone=best needs training, and an audit of scores has none.")
        if self.standalone == "best" and not self.split.validation:
            raise ValueError("standalone=best needs validation rows, and split.validation is 0.")
        for key in {"seeds", "strategies", "name"}.intersection(self.sweep.get(sweeps.RUN, ())):
            raise ValueError(f"{key} cannot be swept. List them in the setting itself.")
        if self.score and sweeps.TRAINING in self.sweep:
            raise ValueError("sweep.training: an audit of scores trains nothing.")
        return self


@lru_cache(maxsize=16)
def _variants(given: str) -> dict[str, Variant]:
    strategies, settings, sweep, training, scores = json.loads(given)
    found: dict[str, Variant] = {}
    for name in strategies:
        found |= sweeps.variants(name, settings.get(name, {}), sweep, training)
    if not scores:
        return found
    return {
        f"{name}({score})" if len(scores) > 1 else name: variant._replace(score=score)
        for score in map(score_name, scores)
        for name, variant in found.items()
    }
