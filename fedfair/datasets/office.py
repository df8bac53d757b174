"""Any `<domain>/<class>/` folder of images, such as Office-31, OfficeHome or Office-Caltech-10."""

import pandas as pd

from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data.federation import Federation
from fedfair.datasets import images, users
from fedfair.errors import InputError

FETCH = (
    "Give a folder of <domain>/<class>/ images with --data, such as Office-31 "
    "(https://faculty.cc.gatech.edu/~judy/domainadapt/) or OfficeHome "
    "(https://www.hemanthdv.org/officeHomeDataset.html)."
)


class OfficeOptions(images.Decoding, users.Targets):
    """The `data.options` of this source: also which domain has labels, and which lacks them."""

    source: str | None = None  # by default the first domain by name,
    target: str | None = None  # and the last


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Make one labelled party of the source domain, and unlabelled parties of the target."""
    options = validated(OfficeOptions, data.options, "data.options")
    if frame is not None or data.path is None:
        raise InputError(FETCH)
    found = [(path, path.relative_to(data.path).parts) for path in images.image_files(data.path)]
    # Office-31 has an `images` folder between domain and class.
    rows = [(path, parts[0], parts[-2]) for path, parts in found if len(parts) > 2]
    table = pd.DataFrame(rows, columns=["path", "domain", "class"])
    domains = sorted(set(table["domain"]))
    if len(domains) < 2:
        raise InputError(f"{data.path} holds fewer than two domains. {FETCH}")
    source = options.source or next(name for name in domains if name != options.target)
    target = options.target or next(name for name in reversed(domains) if name != source)
    for name in (source, target):
        if name not in domains:
            raise InputError(f"{data.path} has no domain '{name}'. {suggest(name, domains)}")
    if source == target:
        raise InputError(f"data.options: '{source}' cannot be both source and target.")
    table = table[table["domain"].isin([source, target])]
    is_target = (table["domain"] == target).to_numpy()
    table, data = users.adapt(table, is_target, data, options)
    federation = images.from_files(table, list(table["path"]), options, data, str(data.path))
    return federation.after([f"The labelled source is {source}, and the target is {target}."])
