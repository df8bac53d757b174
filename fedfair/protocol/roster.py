"""Who is in a study: each site's name, and the fingerprint of its key."""

import hashlib
from collections.abc import Mapping

from fedfair.base.text import suggest
from fedfair.config.experiment import Experiment
from fedfair.errors import InputError


def fingerprint(text: str) -> str:
    """A digest of some text, ignoring spaces, that is short enough to read out on the telephone."""
    return hashlib.sha256("".join(text.split()).encode()).digest()[:16].hex("-", 2)


def key_fingerprint(line: str) -> str:
    """The fingerprint of a public key in OpenSSH's one-line form."""
    return fingerprint(line.split()[1])


def with_sites(experiment: Experiment, keys: Mapping[str, str]) -> Experiment:
    """The experiment with its `sites` filled in: each one's name, and its key's fingerprint.

    They are the sites that it names, or else all that have `keys`, less any that have left.
    """
    names, sites = experiment.data.parties or list(experiment.sites or keys), {}
    for name in (name for name in experiment.left if experiment.sites and name not in names):
        raise InputError(f"--leave: the study has no site '{name}'. {suggest(name, names)}")
    for name in sorted({*names} - {*experiment.left}):
        if name not in keys:
            raise InputError(f"The site '{name}' is not admitted. {suggest(name, keys)}")
        sites[name] = key_fingerprint(keys[name])
        if experiment.sites.get(name, sites[name]) != sites[name]:
            raise InputError(f"The key that is admitted for '{name}' is not the study's.")
    return experiment.model_copy(update={"sites": sites})
