"""The text that describes a study to whoever must approve it.

Any name or value in a study may have been written by the coordinator, so none is trusted.
"""

import re
from collections.abc import Iterator, Sequence

from fedfair.base.registry import GROUPS, registered
from fedfair.base.settings import flattened
from fedfair.base.text import counted, in_prose, printable
from fedfair.config.experiment import Experiment
from fedfair.config.scores import is_file
from fedfair.deploy.allowance import ONE_RUN, Extent
from fedfair.deploy.at_site.wording import Setting, settings_of
from fedfair.deploy.consent import study_id, terms
from fedfair.workflow.parts import references

ALL = 10_000  # a list is never cut short here
OF_THE_TABLE = ("data", "split", "score", "baseline")  # the settings that say what is read


def in_words(
    study: Experiment,
    earlier: Sequence[Experiment] = (),
    keeps_verdict: bool = False,
    extent: Extent = ONE_RUN,
) -> str:
    """The text of an approval. `earlier` are the studies approved here, the latest first."""
    settings = list(settings_of(study))
    chosen = [each for each in settings if not each.is_default]
    read = [each for each in chosen if each.key.partition(".")[0] in OF_THE_TABLE]
    sections = {
        f"Study '{study.name}', fingerprint {study_id(study)}": [
            *_without_final(study),
            f"An approval is for {counted(extent.runs, 'run')}, until {extent.last_day()}. A run "
            "that stops may resume up to that day.",
        ],
        "Sites, and their keys' fingerprints. Check each with that site itself": _sites(
            study, earlier
        ),
        "Read here": [*_explained(read), *_reads(study)],
        "Run here": _runs(study),
        "Leaves this site": [*_leaves(study, keeps_verdict), *_subtractable(study, earlier)],
        "The study's other settings": [
            *_explained([each for each in chosen if each not in read]),
            "At fedfair's defaults: "
            + "; ".join(f"{each.key} = {each.value}" for each in settings if each.is_default),
        ],
        **{
            f"Differs from '{each.name}', which you approved": _changes(each, study)
            for each in [e for e in earlier if bool(e.evaluates) == bool(study.evaluates)][:1]
            if terms(each) != terms(study)
        },
    }
    lines = (
        line for title, items in sections.items() for line in (title, *(f"  - {i}" for i in items))
    )
    return "\n".join(map(printable, lines))


def _without_final(study: Experiment) -> Iterator[str]:
    if study.final and not study.mode.budget:
        plain = study_id(study.model_copy(update={"final": False}))
        yield f"An approval also covers it without a final model, whose fingerprint is {plain}."


def _sites(study: Experiment, earlier: Sequence[Experiment]) -> Iterator[str]:
    for name, key in study.sites.items():
        known = next((each.sites[name] for each in earlier if name in each.sites), None)
        news = (
            ""
            if known == key or not earlier
            else f"  KEY CHANGED, from {known}"
            if known
            else "  NEW SITE"
        )
        yield f"{name}: {key}{news}"


def _explained(settings: Sequence[Setting]) -> Iterator[str]:
    for meaning in dict.fromkeys(each.meaning for each in settings):
        alike = (f"{each.key} = {each.value}" for each in settings if each.meaning == meaning)
        yield f"{meaning}: {'; '.join(alike)}"


def _reads(study: Experiment) -> Iterator[str]:
    """What follows from the settings, and none of them says."""
    data = study.data
    if data.source == "heart":
        yield "The table is taken to be a UCI heart disease file: 14 columns in their usual order."
        yield "Rows with a missing value are left out, unless it is of slope, ca or thal."
    if data.source == "images":
        yield f"The images that the column '{data.options.get('column', 'file')}' names."
    if any(map(is_file, study.scores.values())):
        yield "Any column of the table that a model file asks for."
    yield (
        "Any other column serves only to know a person again in a later table, and stays here."
        if study.mode.budget
        else "Any other column serves only to find copies of a row, and rows of one person."
    )


def _runs(study: Experiment) -> Iterator[str]:
    if stored := study.evaluates:
        rows = "all rows, which the coordinator says are new" if stored.all_new else "new rows"
        yield (
            f"No training. This site's stored models of the run '{stored.run}', with its own "
            f"thresholds and updates, are audited on {rows}: {in_prose(study.score, ALL)}."
        )
        if not study.mode.budget:
            yield "So are the seeds' models, so that the figures can be compared with that run's."
    elif study.score:
        yield "No training." + f" Repairs: {in_prose(study.strategies, ALL)}." * bool(
            study.strategies
        )
    else:
        length = f"{counted(study.rounds, 'round')} and {counted(study.seeds, 'seed')}"
        yield f"Training by {in_prose(study.variants, ALL)}, for {length}."
        if study.mode.budget:
            yield "The shared model learns from the validation rows too."
    if study.start_from:
        yield "It starts from the shared models of an earlier run."
    if study.left:
        yield f"It goes on from any checkpoint that it has, WITHOUT {in_prose(study.left, ALL)}."
    if study.model.factory:
        yield f"The network {study.model.factory}."
    own = [each for each in references(study).values() if not _is_ours(each)]
    if own:
        yield (
            f"CODE THAT IS NOT FEDFAIR'S, from this machine: {in_prose(own, ALL)}. It can do all "
            "that this user can, and may send statistics of its own."
        )
    if files := [each for each in study.scores.values() if is_file(each)]:
        yield f"Model files, from beside the table: {in_prose(files, ALL)}."
    pretrained = study.model.factory == "fedfair.models.networks:pretrained"
    named = pretrained and study.model.options.get("name", "EfficientNet")
    if download := study.data.options.get("backbone") or named:
        yield (
            f"The pretrained network {download}, which is DOWNLOADED from Hugging Face unless it "
            "is here."
        )
    if not own:
        yield "No code but fedfair's, as it is installed here."


def _is_ours(reference: str) -> bool:
    """A name such as `fedfair.x:os.system` starts as ours do, and reaches anything."""
    built_in = any(reference in registered(kind).values() for kind in GROUPS)
    network = re.fullmatch(r"fedfair\.models\.networks:[a-z]+", reference)
    return bool(network) or (built_in and reference.startswith(("fedfair.", "fedfair_strategies.")))


def _leaves(study: Experiment, keeps_verdict: bool) -> Iterator[str]:
    mode, floor, named = study.mode, study.groups.min_rows, []
    masked = not mode.offers("single updates")
    what = "counts of rows by group, label, decision and score"
    if study.explain.enabled and not (study.score or mode.budget):
        what += ", and attributions, which say how much each input adds to each group's scores"
    what += ", and sums of the model's errors"
    if mode.budget:
        what = "changes to the model, counts of each column's values, " * (not study.score) + what
    elif not study.score:
        what = f"changes to the model, sums of numeric columns, gradients, losses, {what}"
    if masked:
        yield (
            f"Masked, so that the coordinator reads only their sum over all {len(study.sites)} "
            f"sites: {what}."
        )
    else:
        yield f"IN THIS SITE'S OWN NAME, unmasked: {what}."
    if mode.budget:
        yield (
            f"All of it with noise ({mode.noise}) for each row, each time that the study is run. "
            "That covers the number of rows too, and takes the place of the floor."
        )
        named += ["its gaps, accuracy and sensitivity, from the noisy counts"] * (not keeps_verdict)
        named.append("what it spent")
    else:
        yield (
            "The coordinator gets those sums exactly. Its fedfair withholds any count under "
            f"{floor}, and any that would give one away, but a changed copy need not. The sum of a "
            "group that only this site has is this site's count."
            if masked
            else f"No count under {floor} or this site's floor, and none that would give one away."
        )
        verdicts = (
            "its verdicts, with its gaps, accuracy, sensitivity, AUROC, calibration, threshold and "
            "how each group is served"
        )
        named += [verdicts] * (not keeps_verdict)
    skews = "how its groups' outcomes and missing inputs differ from each other, to two digits"
    named += [skews] * (study.influence != "off")
    yield f"In this site's name{' also' * (not masked)}: {'; '.join(named) or 'nothing'}."
    yield (
        "Margins of error tell roughly how many people lie behind a figure. The site also says why "
        "it refuses a request, in a fixed sentence, and sends any public key for its masks."
    )
    if study.data.weighing_columns:
        yield (
            "Each sum is also sent by weight, and the floor counts people. A sum over one person, "
            "such as a group's only case that a model finds, is that person's weight."
        )
    if study.data.time:
        yield "How many of each group were lost is sent too, blurred where under the floor."
    if masked and not mode.budget:
        yield from _other_sums(study)
    if study.influence == "exact" or (len(study.sites) == 2 and not study.score):
        yield "OTHER SITES can work out this site's changes to the model."
    yield "Never a row, one row's score, or this site's own model."


def _other_sums(study: Experiment) -> Iterator[str]:
    """What a coordinator could subtract, once it has sums over other sites."""
    if study.without:
        yield "The model is also trained without some sites, from sums over the rest."
    if study.without or study.sets_rows_aside:
        yield (
            "Since the sites in a sum change, each sets aside about one row in twenty, which only "
            "it knows. Two sums then give no site's part exactly, but THEY DO GIVE IT ROUGHLY."
        )
    else:
        yield (
            "If this site leaves, the rest may approve going on without it. The coordinator could "
            "then estimate this site's part of the sums."
        )


def _subtractable(study: Experiment, earlier: Sequence[Experiment]) -> Iterator[str]:
    """A study that starts anew sets no rows aside, so nothing hides the one site that differs."""
    if study.mode.offers("single updates") or study.mode.budget or study.sets_rows_aside:
        return
    for each in earlier:
        is_alike = not each.sets_rows_aside and bool(each.evaluates) == bool(study.evaluates)
        if is_alike and len(differing := {*each.sites} ^ {*study.sites}) == 1:
            yield (
                f"WARNING: with the same rows, its sums and those of '{each.name}' differ by "
                f"exactly the part of {min(differing)}. --leave and --from set rows aside for that."
            )
            return


def _changes(before: Experiment, after: Experiment) -> Iterator[str]:
    old, new = (flattened(terms(each)) for each in (before, after))
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        was, now = ("not set" if side.get(key) is None else side[key] for side in (old, new))
        yield f"{key} was {was}, and is now {now}"
