"""The limits of an approval: how many runs it covers, until when, and which runs have used it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta

import msgspec
from msgspec import Struct

from fedfair.base.database import transaction
from fedfair.base.text import counted
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import InputError

USUAL_DAYS = 30
TABLE = "allowances (study PRIMARY KEY, allowance)"


class Extent(Struct, frozen=True):
    """The number of runs and the end date that a site's operator asks an approval to cover."""

    runs: int = 1
    until: date | None = None  # by default, USUAL_DAYS from the day of approval

    def last_day(self) -> date:
        """The last day that the approval covers, if it is given today.

        Raises:
            InputError: If the end date is in the past.
        """
        if self.until and self.until < date.today():
            raise InputError(f"--until {self.until} is in the past.")
        return self.until or date.today() + timedelta(USUAL_DAYS)


ONE_RUN = Extent()


class Allowance(Struct):
    """What is left of a site's approval of one study: its runs and its end date.

    It is stored apart from the approval's file, and outlasts it. That is how a restarted `join`
    knows not to renew an approval that was withdrawn.
    """

    runs: int
    until: date  # the last day on which any request is answered
    begun: list[str] = []  # the runs that count against it
    resumable: list[str] = []  # runs that counted against the approval that it replaced
    joined_with: list[Extent] = []  # each `join --study` that has approved the study

    @property
    def expired(self) -> bool:
        """Whether the last day has passed, by this machine's clock."""
        return date.today() > self.until

    def covers(self, run: str) -> bool:
        """Whether the run has already been counted."""
        return run in (*self.begun, *self.resumable)

    def claim(self, run: str) -> bool:
        """Count a new run against the approval if there is room, and say if it may be answered."""
        if self.expired:
            return False
        if not self.covers(run) and len(self.begun) < self.runs:
            self.begun.append(run)
        return self.covers(run)

    def in_words(self) -> str:
        """The end of a sentence that begins "The approval of this study", saying what is left."""
        if self.expired:
            return f"ended on {self.until}"
        extent = f"{counted(self.runs, 'run')} until {self.until}"
        if len(self.begun) < self.runs:
            return f"is for {extent}, with {self.runs - len(self.begun)} left"
        return f"was for {extent}, and is used up: a run may resume, but no new one may begin"


@contextmanager
def allowance_of(folder: SiteFolder, study_id: str) -> Iterator[Allowance]:
    """The study's allowance, locked against other processes. A change is on disk afterwards.

    An approval from a release that counted no runs has none, and gets the default from today.
    """
    with transaction(folder.allowances, TABLE) as database:
        query = "SELECT allowance FROM allowances WHERE study = ?"
        (stored,) = database.execute(query, (study_id,)).fetchone() or (None,)
        allowance = (
            msgspec.json.decode(stored, type=Allowance)
            if stored
            else Allowance(ONE_RUN.runs, ONE_RUN.last_day())
        )
        yield allowance
        if (changed := msgspec.json.encode(allowance)) != stored:
            database.execute("REPLACE INTO allowances VALUES (?, ?)", (study_id, changed))
