"""The scripts that a page holds, and the hashes by which it allows those and no other."""

import base64
import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import vl_convert

from fedfair.base.files import atomic, cache_folder
from fedfair.errors import InputError, RunError

# In the order in which they run: each may use those before it.
OURS = (
    "charts.js",
    "address.js",
    "rates.js",
    "slider.js",
    "explorer.js",
    "pairs.js",
    "printing.js",
    "page.js",
)


@cache
def scripts() -> list[str]:
    """The text of each script, in the order in which they run: Vega's bundle, and then ours."""
    own = files("fedfair.report") / "templates"
    return [_vega(), *((own / name).read_text("utf-8") for name in OURS)]


def notices() -> str:
    """The licence notices of the packages in Vega's bundle, which every copy of it must carry.

    `.ci/script_notices.py` collects them from the packages themselves.
    """
    return (files("fedfair.report") / "templates" / "notices.txt").read_text("utf-8")


def allowed() -> str:
    """The scripts' hashes, as the `script-src` of a Content-Security-Policy lists them."""
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in scripts())
    return " ".join(f"'sha256-{each.decode()}'" for each in digests)


def _vega() -> str:
    """vl-convert bundles it offline, which takes seconds, so the result is kept."""
    path = cache_folder() / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text("utf-8")
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError, RunError, InputError), atomic(path) as partial:
        partial.write_text(bundle, "utf-8")
    return bundle
