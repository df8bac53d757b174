"""The examples of docs/how-to/extending.md, as files in a folder."""

import re
import shlex
from pathlib import Path

from support import ROOT

PAGE = (ROOT / "docs/how-to/extending.md").read_text()
BLOCKS = re.findall(r"`(\w+)\.py`[^`]*?```python\n(.*?)```\s+```sh\n(.*?)```", PAGE, re.S)
EXAMPLES = {name: (source, shlex.split(command)) for name, source, command in BLOCKS}
# The three that a run on any engine is tried with.
THREE = {"metric": "precision:Precision", "strategy": "parity_loss:ParityLoss,centring:Centring"}


def write_examples(folder="."):
    for name, (source, _) in EXAMPLES.items():
        Path(folder, f"{name}.py").write_text(source)


def assert_three_give_verdicts(result):
    verdicts = result.verdicts.query("metric == 'precision_gap' and attribute == 'sex'")
    for model in THREE["strategy"].split(","):
        own = verdicts[verdicts.model == model].set_index("party")
        assert own.verdict["(all)"] in ("better", "worse", "unclear")
        assert (own.low < own.high).sum() > 1
