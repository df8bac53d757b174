"""Make the pictures in docs/images, from the tutorial's own commands.

Run `python docs/tools/pictures.py` after a change to the report's look or wording. It needs
Chromium on the path, and takes about a minute.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import FloatRect, Locator, Page, expect, sync_playwright
from tutorial_steps import TUTORIAL, steps

IMAGES = TUTORIAL.parent / "images"
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
WIDTH = 1100
MARGIN = 8
COLOURS = 128  # enough for text on a few tints, in a much smaller file


def run(command: str, folder: Path) -> None:
    """Run one of the tutorial's shell blocks in that folder, with this Python's fedfair."""
    (code,) = (step.code for step in steps() if command in step.code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "FEDFAIR_KEYS": str(folder / "keys")}
    subprocess.run(["sh", "-ec", code], cwd=folder, env=settings, check=True)


def show(page: Page, file: Path) -> None:
    """Open a file, and wait until its charts are drawn."""
    page.goto(file.as_uri())
    expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=60_000)


def save(name: str, first: Locator, last: Locator) -> None:
    """Save the strip of a page from the top of one element to the bottom of another."""
    top, bottom = first.bounding_box(), last.bounding_box()
    assert top and bottom, f"The page does not show what {name} is a picture of."
    start = max(top["y"] - MARGIN, 0)
    height = bottom["y"] + bottom["height"] + MARGIN - start
    strip = FloatRect(x=0, y=start, width=WIDTH, height=height)
    picture = Image.open(io.BytesIO(first.page.screenshot(clip=strip, full_page=True)))
    few_colours = picture.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
    few_colours.save(IMAGES / name, optimize=True)


def main() -> None:
    """Run the tutorial as far as each picture needs, and take it."""
    if not (chromium := shutil.which("chromium")):
        sys.exit("Error: chromium is not installed.")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})

        run("fedfair.data.example", folder)
        run("fedfair audit", folder)
        show(page, folder / "runs/first/report.html")
        save("report.png", page.locator("h1").first, page.locator(".answers").first)
        served = page.locator("#verdicts .evidence").first
        save("served.png", served, served)

        run("--card", folder)
        show(page, folder / "runs/first/card.html")
        findings = page.get_by_role("heading", name="Findings")
        last_finding = page.locator("//h2[.='Data and sites']/preceding-sibling::*[1]")
        save("card.png", findings, last_finding)


if __name__ == "__main__":
    main()
