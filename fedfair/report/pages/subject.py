"""Which strategy and gap a folder's report is about, so that its card can be about the same."""

import html
import re
from pathlib import Path
from typing import NamedTuple, Self

from fedfair.report.view import ReportView

META = re.compile(r'<meta name="fedfair-(strategy|metric)" content="([^"]*)">')


class Subject(NamedTuple):
    """The `--strategy` and `--metric` of a page, where None stands for the run's default."""

    strategy: str | None = None
    metric: str | None = None

    @classmethod
    def of_view(cls, view: ReportView) -> Self:
        """Naming a gap asks for it to be narrow, so a view that does not ask that names none."""
        return cls(view.model, view.metric if view.wants_parity else None)

    @classmethod
    def of_page(cls, path: Path) -> Self:
        """As the page's head records it. A page that is missing, or records none, has neither."""
        head = path.read_text("utf-8", "replace").partition("<style>")[0] if path.exists() else ""
        return cls(**{name: html.unescape(value) for name, value in META.findall(head)})
