"""The sites of docs/how-to/year.md, each with its own kind of table, and that page's commands."""

import io
import os
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from unittest.mock import patch

import pytest
from machines import Machine
from support import ROOT, command, wait_until

from fedfair.cli import main as cli
from fedfair.engines.runtime import free_port

PAGE = (ROOT / "docs/how-to/year.md").read_text()
COMMANDS = [
    line for block in re.findall(r"```sh\n(.*?)```", PAGE, re.S) for line in block.splitlines()
]
FIRST, STAYING = ["UK", "ITAL", "SWIT", "POLA", "NETH"], ["UK", "ITAL", "SWIT", "POLA"]
KPA = 7.50062
OWN_FILES = {
    "ITAL": re.findall(r"```yaml\n(.*?)```", PAGE, re.S)[0],
    "SWIT": "data: {rename: {Alter: AGE, Tod: died14}, recode: {died14: {ja: 1, nein: 0}}}",
    "POLA": "data: {recode: {SEX: {K: F}}, factor: {RDELAY: 1/60}, encoding: cp1250}",
    "NETH": "data: {rename: {bloeddruk: RSBP}, factor: {RSBP: 10}, decimal: comma}",
    "SWED": "data: {rename: {Kön: SEX}, recode: {SEX: {man: M, kvinna: F}}}",
}


def export(rows, name, path):
    """As that site's own system would write them."""
    rows, options = rows[rows["COUNTRY"] == name].drop(columns="COUNTRY"), {}
    if name == "ITAL":
        rows = rows.assign(SEX=rows["SEX"].map({"M": 1, "F": 2}), RSBP=rows["RSBP"] / KPA)
        rows = rows.rename(columns={"SEX": "SESSO", "AGE": "ETA", "RSBP": "PAS"})
    elif name == "SWIT":
        rows = rows.assign(died14=rows["died14"].map({1: "ja", 0: "nein"}))
        rows = rows.rename(columns={"AGE": "Alter", "died14": "Tod"})
    elif name == "POLA":
        rows = rows.assign(SEX=rows["SEX"].replace("F", "K"), RDELAY=rows["RDELAY"] * 60)
    elif name == "NETH":
        rows = rows.assign(RSBP=rows["RSBP"] / 10).rename(columns={"RSBP": "bloeddruk"})
        options = {"sep": ";", "decimal": ","}
    elif name == "SWED":
        rows = rows.assign(SEX=rows["SEX"].map({"M": "man", "F": "kvinna"}))
        rows = rows.rename(columns={"SEX": "Kön"})
    rows.to_csv(path, index=False, **options)


class Machines:
    """Each machine has a folder. What keeps running is a process, and the rest is called here."""

    def __init__(self, root, stack):
        names = ["coordinator", *FIRST, "SWED"]
        self.machines = {name: Machine(root / name) for name in names}
        self.home, self.followed, self.port = root / "coordinator", set(), free_port()
        for machine in self.machines.values():
            stack.callback(machine.stop)

    def words(self, start, at, more):
        """Of the manual's first command that starts so, for the machine `at`."""
        line = next(each for each in COMMANDS if each.startswith(f"fedfair {start}"))
        self.followed.add(line)
        line = line.replace("fl.example.org", f"localhost:{self.port}")
        line, _, out = (line if at == "coordinator" else line.replace("ITAL", at)).partition(" > ")
        return shlex.split(f"{line} {more}")[1:], out

    def call(self, start, at="coordinator", more=""):
        (words, out), said = self.words(start, at, more), io.StringIO()
        with (
            chdir(self.machines[at].folder),
            patch.object(sys, "argv", ["fedfair", *words]),
            patch.dict(os.environ),
            redirect_stdout(said),
            pytest.raises(SystemExit) as stop,
        ):
            cli.main()
        assert not stop.value.code, said.getvalue()
        if out:
            (self.machines[at].folder / out).write_text(said.getvalue())
        return " ".join(said.getvalue().split())

    def start(self, start, at="coordinator", more="", **options):
        return self.machines[at].start(*command(*self.words(start, at, more)[0]), **options)

    def send(self, file, source, *targets):
        for target in targets:
            shutil.copy(self.machines[source].folder / file, self.machines[target].folder)

    def folder(self, site):
        return self.machines[site].folder / "sites" / site

    def set_up(self, site, rows):
        self.call("deploy key", site)
        self.send("invitation.json", "coordinator", site)
        self.send(f"{site}.pub", site, "coordinator")
        if site in OWN_FILES:
            (self.folder(site) / "table.yaml").write_text(OWN_FILES[site], "utf-8")
        self.export(rows, site)

    def export(self, rows, *sites):
        for site in sites:
            export(rows, site, self.machines[site].folder / "patients.csv")

    def approve(self, run, *sites):
        for site in sites:
            waiting = self.folder(site) / "waiting.json"
            wait_until(lambda path=waiting: path.exists() or run.poll() is not None)
            assert run.poll() is None, run.log.read_text()
            self.call("deploy approve", site, "--yes")

    def has_sent(self, site, what, since=0):
        log = self.folder(site) / "sent.log"
        return log.exists() and what in log.read_text()[since:]
