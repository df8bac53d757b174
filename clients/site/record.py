"""A site's record of the requests that it has answered, so that each step has only one answer."""

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

from fedfair.base import codec
from fedfair.base.database import transaction
from fedfair.errors import InputError, Refusal
from fedfair.protocol.messages import Answer
from fedfair.protocol.sums import digest

from .steps import Step

KEY = "run, what, round, asked"
TABLE = f"steps ({KEY}, answered, conditions, answer, PRIMARY KEY ({KEY}))"
AT_STEP = "run = ? AND what = ? AND round = ?"


class StepRecord:
    """One run's entries in a site's steps.sqlite.

    It stores a hash of every request and answer, and each job's latest answer in full. An
    interrupted run asks for that answer again, and working it out afresh might not give the same
    bits: a GPU's sums, or a plug-in's own noise, may differ.
    """

    def __init__(self, path: Path, run: object, conditions: object) -> None:
        """An answer that was kept under other `conditions`, such as a lower floor, is not sent."""
        self._path, self._run, self._conditions = path, digest(run), digest(conditions)

    def answer(
        self, questions: list[Step], choices: Iterable[Step], work: Callable[[], Answer]
    ) -> Answer:
        """What `work` gives, or what it gave before. It is on disk before this returns."""
        with transaction(self._path, TABLE) as database:
            for step in choices:
                self._claim(database, step)
            keys = [self._claim(database, step) for step in questions]
            try:
                answer = work()
            except Exception:
                database.commit()  # a failure tells the coordinator something too
                raise
            by_step = [answer] if len(keys) == 1 else [[reply] for reply in answer]
            settled = [self._settle(database, *each) for each in zip(keys, by_step, strict=True)]
        return [reply for each in settled for reply in each]

    def _claim(self, database: sqlite3.Connection, step: Step) -> tuple:
        """Note what the step asks, and return its row's key."""
        key = self._run, step.what, step.round, digest(step.asked)
        database.execute(f"INSERT OR IGNORE INTO steps ({KEY}) VALUES (?, ?, ?, ?)", key)
        counting = f"SELECT COUNT(*) FROM steps WHERE {AT_STEP}"
        if database.execute(counting, key[:3]).fetchone()[0] > step.times:
            raise Refusal(
                "it has already answered a different request for that step. Use a new --out"
            ) from InputError(f"Refused another request for {step.what}, round {step.round}.")
        return key

    def _settle(self, database: sqlite3.Connection, key: tuple, answer: Answer) -> Answer:
        """The step's one answer, which is this one if there was none."""
        row = f"{AT_STEP} AND asked = ?"
        reading = f"SELECT answered, conditions, answer FROM steps WHERE {row}"
        answered, conditions, kept = database.execute(reading, key).fetchone()
        if answered is None:
            earlier = "run = ? AND what = ? AND round < ? AND answer NOT NULL"
            database.execute(f"UPDATE steps SET answer = NULL WHERE {earlier}", key[:3])
            database.execute(
                f"UPDATE steps SET answered = ?, conditions = ?, answer = ? WHERE {row}",
                (digest(answer), self._conditions, codec.encode(answer), *key),
            )
        elif kept and conditions == self._conditions:
            return codec.decode(kept, Answer)
        elif answered != digest(answer):
            raise Refusal("its answer to a repeated request has changed. Use a new --out")
        return answer
