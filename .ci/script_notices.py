"""Collect the licence notices of the JavaScript that the report's pages contain.

The pages draw their charts with a bundle of Vega that comes from vl-convert, which strips the
notices from it. This script fetches each package in the bundle with `npm`, and copies its notices
into `fedfair/report/templates/notices.txt`. Run it when vl-convert is upgraded:

    python .ci/script_notices.py
"""

import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

NOTICES = Path(__file__).parents[1] / "fedfair/report/templates/notices.txt"
# vega-embed's own build has a copy of each of these, with a stand-in for Node's `process`.
COPIED_IN = {"fast-json-patch": "3.1.1", "process-es6": "0.11.6", "semver": "7.7.1"}
COMMENT = re.compile(r"/\*.*?\*/|(?:^[ \t]*//[^\n]*\n)+", re.DOTALL | re.MULTILINE)
RULE = "-" * 80


def bundled() -> dict[str, str]:
    """The version of each package, by name. Of several versions, the bundle has the newest."""
    library = Path(str(import_module("vl_convert.vl_convert").__file__)).read_bytes()
    found = {
        (name.decode(), tuple(map(int, number.split(b"."))))
        for name, number in re.findall(rb"/npm/([\w.-]+)@(\d+\.\d+\.\d+)", library)
    }
    return {name: ".".join(map(str, number)) for name, number in sorted(found)} | COPIED_IN


def fetch(name: str, number: str, folder: str) -> Path:
    """Download a package's archive. If that release is not offered, take a later patch of it."""
    for wanted in (f"{name}@{number}", f"{name}@~{number}"):
        command = ["npm", "pack", "--silent", "--ignore-scripts", wanted]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode == 0:
            return Path(folder, done.stdout.split()[-1])
    raise SystemExit(f"npm could not fetch {name}@{number}.")


def notices_in(archive: Path) -> Iterator[str]:
    """A package's licence file, and then each copyright comment in its source."""
    with tarfile.open(archive) as package:
        texts = {
            each.name.partition("/")[2]: file.read().decode(errors="replace").replace("\r", "")
            for each in package
            if (file := package.extractfile(each))
        }
    (licence,) = (name for name in texts if re.fullmatch(r"licen[cs]e(\.\w+)?", name, re.I))
    yield texts[licence]
    for name in sorted(texts):
        if re.fullmatch(r"(src|module)/.*\.(m?js|ts)", name):
            yield from (each for each in COMMENT.findall(texts[name]) if "Copyright" in each)


def main() -> None:
    """Write each notice once, under the names of all the packages that have it."""
    holders: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, number in sorted(bundled().items()):
            for notice in dict.fromkeys(notices_in(fetch(name, number, folder))):
                text = "\n".join(line.rstrip() for line in notice.strip("\n").splitlines())
                holders.setdefault(text.strip("\n"), []).append(name)
    opening = f"Copied from the packages that vl-convert {version('vl-convert-python')} bundles."
    sections = (f"{RULE}\nIn {', '.join(names)}:\n\n{text}" for text, names in holders.items())
    NOTICES.write_text("\n\n".join([opening, *sections]) + "\n", "utf-8", newline="\n")


if __name__ == "__main__":
    main()
