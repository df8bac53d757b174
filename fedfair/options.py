"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class InfluenceMethod(StrEnum):
    exact = "exact"
    gradient = "gradient"
    off = "off"


def option(metavar: str, text: str, *names: str, shown: bool = False) -> typer.models.OptionInfo:
    return typer.Option(*names, metavar=metavar, help=text, show_default=shown)


Party = Annotated[str | None, option("COL", "The column naming each row's party.")]
Label = Annotated[str | None, option("COL", "The column to predict.")]
Sensitive = Annotated[
    str | None, option("COL[,COL]", "Sensitive columns; A+B is their intersection.")
]
Strategies = Annotated[str | None, option("NAME[,NAME]", "Strategies to audit.")]
Seeds = Annotated[int | None, option("N", "Run seeds 0 to N-1.")]
Rounds = Annotated[int | None, option("N", "Rounds of training.")]
Influence = Annotated[
    InfluenceMethod | None, typer.Option(help="How to measure who influences whom.")
]
Without = Annotated[
    str | None, option("PARTY[,PARTY]", "Also retrain without these, or without 'flagged'.")
]
Assignments = Annotated[
    list[str] | None, option("KEY=VALUE", "Override any setting. Repeatable.", "--set")
]
Out = Annotated[Path | None, option("DIR", "The run folder. Default: runs/NAME.")]
