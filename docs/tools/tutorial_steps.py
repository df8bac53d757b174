"""The tutorial's blocks of code, each with the output that the page shows for it."""

import re
from pathlib import Path
from typing import NamedTuple

TUTORIAL = Path(__file__).parents[1] / "tutorial.md"


class Step(NamedTuple):
    """A block that the reader runs, and the `text` blocks that follow it before the next one."""

    language: str
    code: str
    shown: list[str]


def steps() -> list[Step]:
    """The blocks from step 1 on. The one before it installs fedfair, and is left out."""
    page = TUTORIAL.read_text(encoding="utf-8").partition("\n## Step 1")[2]
    found: list[Step] = []
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "text":
            found[-1].shown.append(text)
        else:
            found.append(Step(language, text, []))
    return found
