"""Rewrite the pages of the reference that are made from the code. `make reference` runs this."""

from pathlib import Path

from api_page import api_page
from commands_page import commands_page
from settings_page import settings_page

FOLDER = Path(__file__).parents[1] / "reference"
PAGES = {"configuration.md": settings_page, "commands.md": commands_page, "api.md": api_page}


def main() -> None:
    """Write each page, and name whatever is on it without a description."""
    for name, make in PAGES.items():
        page = make()
        (FOLDER / name).write_text(str(page))
        for subject in page.undescribed:
            print(f"{name}: {subject} has no description.")


if __name__ == "__main__":
    main()
