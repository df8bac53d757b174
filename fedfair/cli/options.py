"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class InfluenceMethod(StrEnum):
    exact = "exact"
    gradient = "gradient"
    sources = "sources"
    off = "off"


class ModelKind(StrEnum):
    network = "network"
    logistic = "logistic"


def option(metavar: str, text: str, *names: str, shown: bool = False) -> typer.models.OptionInfo:
    return typer.Option(*names, metavar=metavar, help=text, show_default=shown)


Party = Annotated[str | None, option("COL", "The column naming each row's party.")]
Label = Annotated[str | None, option("COL", "The column to predict.")]
Sensitive = Annotated[
    str | None, option("COL[,COL]", "Sensitive columns; A+B is their intersection.")
]
Above = Annotated[float | None, option("N", "The label is an amount: predict if it is above N.")]
Time = Annotated[str | None, option("COL", "Each row's follow-up time. The label is the event.")]
Horizon = Annotated[float | None, option("N", "With --time: predict the event by this time.")]
Competing = Annotated[
    str | None, option("VALUE[,VALUE]", "The label's values for events that rule out the first.")
]
Weight = Annotated[str | None, option("COL", "How many people each row stands for.")]
Strategies = Annotated[str | None, option("NAME[,NAME]", "Strategies to audit.")]
Seeds = Annotated[str | None, option("N", "Run seeds 0 to N-1, or those listed, as in 3,7,11.")]
Rounds = Annotated[int | None, option("N", "Rounds of training.")]
Influence = Annotated[
    InfluenceMethod | None, typer.Option(help="How to measure who influences whom.")
]
Without = Annotated[
    str | None, option("PARTY[,PARTY]", "Also retrain without these, 'flagged' or 'each'.")
]
Threshold = Annotated[
    str | None, option("RULE", "The cut: prevalence, 0.5, top:0.1, sensitivity:0.8 or points:3.")
]
Metric = Annotated[str | None, option("GAP", "The gap that leads, such as eo_gap.")]
Assignments = Annotated[
    list[str] | None, option("KEY=VALUE", "Override any setting. Repeatable.", "--set")
]
Out = Annotated[Path | None, option("DIR", "The run folder. Default: runs/NAME.")]
Score = Annotated[
    str | None,
    option("NAME[,NAME]", "Columns of scores, or model files, to audit with no training."),
]
Baseline = Annotated[str | None, option("NAME", "The same, for each party's own model.")]
Final = Annotated[bool, typer.Option("--final", help="Also train on all rows, for use.")]
Model = Annotated[ModelKind | None, typer.Option(help="The built-in model to train.")]
Period = Annotated[str | None, option("COL=FROM..TO", "Read only these rows: year=1991..1994.")]
ModelInUse = Annotated[
    str | None,
    option("NAME", "One of the run's models. Default: its first strategy, as any sweep chose it."),
]
AllNew = Annotated[
    bool, typer.Option("--all-new", help="No row is of anyone whom the run had: keep all.")
]
