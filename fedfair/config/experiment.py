"""The experiment: every setting that decides an audit's results, and the checks between them."""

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
    """How large a group must be for the audit to measure it."""

    min_rows: PositiveInt = 10
    """The fewest people that must stand behind a measure, over all seeds. A smaller group is left
    out of gaps. A real site also withholds any count that is smaller than this, so it is called the
    floor.
    """

    min_share: float = Field(0.0, ge=0, lt=0.5)
    """A group with this share of a party's test rows, or less, is left out of that party's gaps."""


class ModelSettings(Settings):
    """The model that is trained, and the hardware that trains it. See docs/how-to/models.md."""

    kind: Literal["network", "logistic"] = "network"
    """Which built-in model to train: a `network` with one hidden layer, or `logistic` regression.

    Default: `network`. For a table under a privacy budget it is `logistic`, unless you set `hidden`
    or `factory`.
    """

    hidden: PositiveInt = 32
    """The number of hidden units in the built-in network."""

    factory: str | None = None
    """A function that makes a PyTorch network of your own, as `module:function`. It takes the place
    of the built-in model.
    """

    backend: Literal["auto", "torch"] = "auto"
    """With `auto`, a built-in model on a table with two classes trains in fast compiled code.
    `torch` makes it train in PyTorch, as other models do.
    """

    options: dict[str, Any] = {}
    """Keyword arguments for `factory`."""

    device: str = "auto"
    """Where PyTorch trains: `cpu`, `cuda`, one card such as `cuda:1`, or `auto` for a GPU if one
    works. Images' frozen features are computed there too. The compiled code never uses a GPU.
    """

    @property
    def arguments(self) -> dict[str, Any]:
        """The factory's keyword arguments, with numbers and booleans read from their text."""
        return typed(self.options)

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.factory and self.kind != "network":
            raise ValueError("kind and factory each say what the model is. Set one.")
        return self


class Explain(Settings):
    """The analyses that show how a gap arises, and how much of the run they sample."""

    enabled: bool = True
    """Whether to run them. They are the attributions to each input, the gaps and losses by round,
    the curves of scores, the trials of scaling and shrinking weights, and the correlation of bias
    with benefit that is free of shared noise.
    """

    swept: bool = False
    """Whether each point of a sweep is explained too, and has its influence measured."""

    rows: PositiveInt = 200
    """The number of each party's test rows that attributions are computed on."""

    rounds: PositiveInt = 8
    """The number of rounds, spread over training, at which attributions are computed too."""

    factors: list[NonNegativeFloat] = [0, 0.1, 0.5, 1, 2, 5, 10]
    """The factors by which the first-layer weights that read an attribute are multiplied, to see
    how much of the gap those weights hold.
    """


# The fields' defaults are part of a study's fingerprint, and so never change. Those that a new
# audit gets in their place are in `config/defaults.py`.
class Experiment(Settings):
    """All the settings of an audit: everything that decides its results.

    An experiment file holds the same keys, and is read into this class. An instance cannot be
    changed, and an unknown key is an error. Every setting is described in
    docs/reference/configuration.md.

    Some defaults depend on the table and on the number of parties, so they are filled in when an
    audit starts. `result.experiment` has the values that a run used.

    Example:
        >>> import fedfair
        >>> experiment = fedfair.Experiment(rounds=20, data={"source": "demo"}, seeds=[3, 7])
        >>> experiment.rounds, experiment.training.learning_rate
        (20, 0.1)
        >>> experiment.seed_values
        [3, 7]
    """

    name: str = Field("audit", min_length=1)
    """The audit's name. It heads the report, and names the run folder unless you give `--out`.

    Default: the name of the experiment file, or else of the table.
    """

    description: str = ""
    """A sentence about the audit, which the report shows under its name."""

    card: Card = Card()
    """What only people know about the model, for its card."""

    data: Data = Data()
    """Where the rows are, and what their columns mean."""

    split: Split = Split()
    """How each party's rows are divided among training, validation and testing."""

    groups: Groups = Groups()
    """How large a group must be to be measured."""

    model: ModelSettings = ModelSettings()
    """The model that is trained."""

    training: Training = Training()
    """How each party trains it."""

    standalone: Literal["best", "same"] = "same"
    """How each party's baseline is trained on its own rows. `best` takes the better, on validation
    rows, of the network at its best round and a ridge logistic regression, so that a weak baseline
    cannot flatter joining. `same` uses the shared model's recipe. See docs/reference/metrics.md.

    Default: `best` for a table that has validation rows, and otherwise `same`, as for images.
    """

    rounds: PositiveInt = 50
    """The number of rounds of training. In a round, each party trains the shared model on its own
    rows, and the server combines the results. The baselines train for as many rounds.
    """

    seeds: int = Field(5, gt=0, le=MAX_SEEDS)
    """How many times the audit is repeated, each time with other test rows and another random
    start. A number N runs seeds 0 to N-1. You may also list the seeds, as in `[3, 7, 11]`.

    Default: `5`. Under a privacy budget it is 1.
    """

    seed_list: list[NonNegativeInt] = []
    """The seeds themselves, if you listed them under `seeds`. fedfair fills this in, and stores it
    in `run.json`.
    """

    strategies: Names = ["fedavg"]
    """The methods of training or repair to audit. Each is a built-in name, `module:Class`, or a
    name that you define under `settings`. The report's detailed evidence is about the first. See
    docs/reference/strategies.md.

    Default: `fedavg` and `local-update`. An audit of given scores has no `fedavg`. `local-update`
    is left out under a privacy budget, in a sweep, with more than two classes, and for scores that
    are not risks.
    """

    settings: dict[str, dict[str, Any]] = {}
    """Each strategy's own settings, by its name, as in `{fedprox: {mu: 0.1}}`. An entry with the
    key `strategy` defines a name of your own, as in `{gentle: {strategy: reweigh-local, strength:
    0.5}}`.
    """

    sweep: Sweep = {}
    """Values to try for other settings, as in `{training: {learning_rate: [0.03, 0.1]}}`. Every
    combination is trained. See docs/how-to/comparing-methods.md.
    """

    accuracy_tolerance: NonNegativeFloat = 0.01
    """How much accuracy a sweep may give up for a narrower gap. For each strategy, it chooses the
    narrowest gap among the points whose validation accuracy is at most this far below that of
    `fedavg`. In a run without `fedavg`, the most accurate point of any strategy takes its place.
    """

    influence: Literal["exact", "gradient", "sources", "off"] = "exact"
    """How the audit looks for the party that a gap comes from. `exact` measures each party's effect
    on each other's gap by leaving its update out of every round, and `gradient` approximates that.
    `sources` runs only the test for parties whose records of a group differ from the others'. `off`
    does none of these. See docs/explanation/influence.md.

    Default: `exact` in a simulation. It is `sources` for given scores and under secure aggregation,
    `gradient` under plain aggregation, and `off` under a privacy budget.
    """

    measure_every: PositiveInt = 1
    """The number of rounds between measurements of gaps, influence and losses. A larger number is
    faster. The best round is chosen among those that are measured.
    """

    threshold: ThresholdText = "prevalence"
    """The rule that sets the risk above which a person is flagged. `prevalence` flags as many
    people as have the outcome at the party. A probability such as `0.2` flags every risk above it.
    `top:0.1` flags the tenth at the highest risk, and `sensitivity:0.8` flags enough people to find
    80% of the cases. `points:3` flags those who reach 3 on a given score in points.
    """

    averaging: Literal["rates", "gaps"] = "rates"
    """How the average party's gaps are worked out over the seeds. `rates` pools all seeds' test
    rows, and then takes the gap. `gaps` takes each seed's gap, and then their mean, which noise
    makes wider.
    """

    metric: str = "dp_gap"
    """The gap that the answers are about, and that a sweep chooses by: a built-in one such as
    `eo_gap`, or your own as `module:Class`. See docs/reference/metrics.md.

    Default: `dp_gap`. With more than two classes it is always `accuracy_gap`.
    """

    goal: Literal["service", "parity"] = "parity"
    """What the report judges by. With `service`, it leads with whether any group is worse served.
    With `parity`, it leads with the gap, and may advise remedies that give up something else to
    narrow it.

    Default: `service`, or `parity` if you set `metric`.
    """

    metrics: Names = []
    """Metrics of your own to measure beside the built-in ones, each as `module:Class`. See
    docs/how-to/extending.md.
    """

    analyses: Names = []
    """Analyses of your own to run beside the built-in ones, each as `module:Class`."""

    scorers: Names = []
    """Ready-made models to measure beside the trained ones, each as `module:function`. They are not
    trained.
    """

    score: Names = []
    """Columns of scores, or model files, to audit. If you give any, nothing is trained. See
    docs/how-to/scores.md.
    """

    baseline: str | None = None
    """With `score`: the column or the model file of each party's own model, which the scores are
    compared with.
    """

    final: bool = False
    """Whether to also train each model on all rows, test rows included, for use after the audit. It
    changes no table. See docs/how-to/using-a-model.md.
    """

    explain: Explain = Explain()
    """The analyses that show how a gap arises."""

    without: Names = []
    """Also train without these parties, to see what would change if they left. `flagged` stands for
    the parties that the audit names as sources of a gap, and `each` leaves out one party at a time.
    """

    silos: bool = False
    """Whether simulated parties behave as real sites do: they withhold small counts, and no model
    is trained on their pooled rows. Use it to rehearse a deployment, which always sets it. See
    docs/how-to/deployment.md.
    """

    privacy: Privacy = Privacy()
    """What the coordinator may learn of each site."""

    sites: dict[str, str] = {}
    """In a deployment: the sites that take part, each with the fingerprint of its key. `fedfair
    deploy study` writes this.

    Default: all admitted sites.
    """

    left: Names = []
    """Sites that have left, which a run of real sites, or a rehearsal of one, goes on without.
    `--leave` sets this. See docs/how-to/year.md.
    """

    start_from: StartFrom = None
    """The folder of a finished run, whose shared models training starts from. `--from` sets this.
    """

    evaluates: Evaluated | None = None
    """The run whose stored models are audited on later rows. Only `fedfair deploy evaluate` writes
    this.
    """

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
        """What the server can learn of the parties, as `silos` and `privacy` decide."""
        privacy = self.privacy
        exact = SECURE if privacy.secure else SUPPRESSED if self.silos else OPEN
        return noised(exact, privacy.epsilon, privacy.delta) if privacy.epsilon else exact

    @property
    def sets_rows_aside(self) -> bool:
        """Whether sites must secretly leave out some rows, since a sum over other sites than before
        would show one site's part by subtraction.
        """
        return self.privacy.secure and bool(self.left or self.start_from)

    @property
    def scores(self) -> dict[str, str]:
        """Each given score's column or file, by the name that the score has in the tables."""
        baseline = {"standalone": self.baseline} if self.baseline else {}
        return baseline | {score_name(each): each for each in self.score}

    @property
    def shared_models(self) -> list[str]:
        """The names of the models that are compared with the baseline, apart from the centralized
        one.
        """
        return [*map(score_name, self.score), *self.variants, *self.scorers]

    def source_tested(self, model: str) -> str:
        """The model whose source test the remedy `model` relies on: the score that it repairs, or
        else the run's first model.
        """
        return self.variants[model].score or self.shared_models[0]

    def only_tries(self, model: str) -> bool:
        """Whether `model` is the local update, and is in the run only as a remedy for another
        model.
        """
        variant = self.variants.get(model)
        return bool(variant and variant.strategy == LOCAL_UPDATE and model != self.shared_models[0])

    @property
    def pairwise(self) -> bool:
        """Whether each party's influence on each other is measured."""
        return self.influence in ("exact", "gradient")

    def trains(self, model: str) -> bool:
        """Whether `model` is trained in this run, rather than given as a score or a scorer."""
        return not self.score and model not in self.scorers

    @property
    def pools_scaling(self) -> bool:
        """Whether the parties must first sum their columns, to agree on how numbers are scaled."""
        return self.data.scaling != "per-party" and not self.score

    def attribute(self, name: str | None) -> int:
        """The index in `data.sensitive` of the attribute that a strategy names, or of the
        intersection if it names several. With no name, it is the first.
        """
        return attributes.one(name, self.data.sensitive)

    def attributes(self, name: str | None) -> tuple[int, ...]:
        """The index in `data.sensitive` of each attribute in a list such as `sex,race`."""
        return attributes.several(name, self.data.sensitive)

    def with_intersections(self) -> Self:
        """A copy whose `data.sensitive` also has any intersection that a strategy acts on, so that
        the audit measures it.
        """
        named = [variant.settings for variant in self.variants.values()]
        if not (more := attributes.intersections(named, self.data.sensitive)):
            return self
        data = self.data.model_copy(update={"sensitive": [*self.data.sensitive, *more]})
        return self.model_copy(update={"data": data})

    def seed(self, place: int) -> int:
        """The random seed of the job at this place among the run's seeds."""
        return self.seed_list[place] if self.seed_list and place >= 0 else place

    @property
    def seed_values(self) -> list[int]:
        """The run's seeds, whether they were listed or counted."""
        return self.seed_list or list(range(self.seeds))

    def training_of(self, model: str) -> Training:
        """The training settings of one model, which a sweep or `standalone` may have changed."""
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
        """The run's own training settings, followed by those of each federated model."""
        return [self.training, *map(self.training_of, self.variants)]

    def is_swept(self, model: str) -> bool:
        """Whether a sweep judges `model` on validation rows, so that no post-processor may be
        fitted on them.
        """
        variant = self.variants.get(model)
        return variant is not None and not self.sweep.keys().isdisjoint(
            [variant.family, *sweeps.SECTIONS]
        )

    def explains(self, model: str) -> bool:
        """Whether `model` gets influence and attributions. A sweep's points, and a remedy that is
        only tried, do not.
        """
        return self.is_offered(model) and not self.only_tries(model)

    def is_offered(self, model: str) -> bool:
        """Whether `model` is more than a point of a sweep, which is only measured and compared."""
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
                "threshold: a risk lies between 0 and 1, as in 0.2 or 20%. Any other number "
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
