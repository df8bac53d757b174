"""A site's record of everything that it sends, written before it is sent."""

import re
import traceback
from datetime import UTC, datetime

import msgspec
import numpy as np

from fedfair import wire
from fedfair.data.schema import Schema
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import Refusal
from fedfair.metrics import GAPS, RATES

FIELD = re.compile(rb'(?<=[{,])"\w+":')  # each starts a line; indenting would give every number one
CONTENTS = {
    "update": "model updates",
    "reading": "gaps and their gradients",
    "sounding": "summaries for the strategy",
    "assessment": "final scores by group",
}


class Ledger:
    def __init__(self, folder: SiteFolder) -> None:
        self._folder, self._now = folder, datetime.now(UTC)

    def record(self, run: str, schema: Schema, body: object, answer: wire.Answer) -> None:
        """A line in sent.log, and every number in a file beside it."""
        path = self._folder.path / "sent" / run / f"{self._now:%Y%m%dT%H%M%S.%f}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        key = {
            "attributes": {each.name: each.groups for each in schema.attributes},
            "columns": [column.name for column in schema.columns],
            "rates": RATES,
            "gaps": GAPS,
            "tasks": [(task.job, task.round) for task in getattr(body, "tasks", ())],
            "comparisons": getattr(body, "comparisons", ()),
        }
        record = msgspec.json.encode({"key": key, "sent": answer}, enc_hook=np.ndarray.tolist)
        path.write_bytes(FIELD.sub(rb"\n\g<0>", record))
        if isinstance(body, wire.Round) and isinstance(answer, wire.Outcomes):
            held = [
                text
                for key, text in CONTENTS.items()
                if any(getattr(o, key) for o in answer.by_task)
            ]
            done = min(task.round for task in body.tasks)
            what = f"after round {done}: {', '.join(held) or 'nothing'}"
        elif isinstance(answer, wire.Introduction):
            what = "pre-flight: counts by group and label, and sums of numeric columns"
        else:
            what = "closing: verdicts, and the counts behind them"
        self._append("sent.log", f"{run} {what} ({path.relative_to(self._folder.path)})")

    def record_error(self, sent: str, error: Exception) -> None:
        self._append("sent.log", f"error: {sent}")
        cause = (
            error.__cause__ or ""
            if isinstance(error, Refusal)
            else "".join(traceback.format_exception(error))
        )
        self._append("errors.log", str(cause or sent).rstrip())

    def _append(self, name: str, text: str) -> None:
        with (self._folder.path / name).open("a", encoding="utf-8") as log:
            log.write(f"{self._now:%Y-%m-%d %H:%M:%S}Z {text}\n")
