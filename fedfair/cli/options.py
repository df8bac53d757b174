"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

# The headings under which the help lists the options that most audits do not need.
OUTCOMES = "Amounts, follow-up times and weights"
SCORES = "Auditing a model that exists"
ENGINES = "Where it runs, which changes no result beyond rounding"


class InfluenceMethod(StrEnum):
    """The choices of `--influence`."""

    exact = "exact"
    gradient = "gradient"
    sources = "sources"
    off = "off"


class ModelKind(StrEnum):
    """The choices of `--model` in a command that trains."""

    network = "network"
    logistic = "logistic"


def option(
    metavar: str, text: str, *names: str, shown: bool = False, panel: str | None = None
) -> typer.models.OptionInfo:
    """An option that takes a value.

    Args:
        metavar: What stands for the value in the help, such as `COL`.
        text: The option's help.
        names: Its names, if they are not the parameter's.
        shown: Whether the help shows the default.
        panel: The heading that the help lists it under.
    """
    return typer.Option(
        *names, metavar=metavar, help=text, show_default=shown, rich_help_panel=panel
    )


Party = Annotated[
    str | None,
    option("COL", "The column that says which party, such as a hospital, holds each row."),
]
Label = Annotated[str | None, option("COL", "The column with the outcome to predict.")]
Sensitive = Annotated[
    str | None,
    option(
        "COL[,COL]",
        "The columns whose groups are compared, such as sex. A+B is the intersection of two.",
    ),
]
Above = Annotated[
    float | None,
    option(
        "N", "For a label that is an amount: predict whether it is more than N.", panel=OUTCOMES
    ),
]
Time = Annotated[
    str | None,
    option(
        "COL",
        "The column that says how long each person was followed. The label then says "
        "whether the event happened.",
        panel=OUTCOMES,
    ),
]
Horizon = Annotated[
    float | None,
    option("N", "With --time: predict whether the event happens by this time.", panel=OUTCOMES),
]
Competing = Annotated[
    str | None,
    option(
        "VALUE[,VALUE]",
        "With --time: the label's values for other events that rule out the predicted one.",
        panel=OUTCOMES,
    ),
]
Weight = Annotated[
    str | None,
    option(
        "COL",
        "The column of sampling weights: how many people each row stands for.",
        panel=OUTCOMES,
    ),
]
Strategies = Annotated[
    str | None,
    option(
        "NAME[,NAME]",
        "The methods of training or repair to audit, from `fedfair list`. Default: "
        "fedavg,local-update.",
    ),
]
Seeds = Annotated[
    str | None,
    option(
        "N",
        "How many times to repeat the audit, each time with other test rows. Or list the "
        "seeds, as in 3,7,11. Default: 5.",
    ),
]
Rounds = Annotated[
    int | None, option("N", "The number of rounds of federated training. Default: 50.")
]
Influence = Annotated[
    InfluenceMethod | None,
    typer.Option(
        help="How to look for the party that a gap comes from. exact and gradient measure each "
        "party's effect on the others, and sources only tests for unusual records."
    ),
]
Without = Annotated[
    str | None,
    option(
        "PARTY[,PARTY]",
        "Also train without these parties, to see what would change. 'flagged' means those "
        "that the audit names as sources, and 'each' one at a time.",
    ),
]
Threshold = Annotated[
    str | None,
    option(
        "RULE",
        "Who is flagged: risks above a probability such as 0.2, the top tenth (top:0.1), "
        "enough to find 80% of cases (sensitivity:0.8), or scores that reach points:3. "
        "Default: prevalence, as many as have the outcome.",
    ),
]
Metric = Annotated[
    str | None,
    option(
        "GAP", "The gap between groups that the answers are about, such as eo_gap. Default: dp_gap."
    ),
]
Assignments = Annotated[
    list[str] | None,
    option(
        "KEY=VALUE", "Change a setting, as in training.batch_size=64. You can repeat this.", "--set"
    ),
]
Out = Annotated[
    Path | None,
    option("DIR", "The folder to write the report, tables and models to. Default: runs/NAME."),
]
Score = Annotated[
    str | None,
    option(
        "NAME[,NAME]",
        "Columns of scores, or model files, to audit. Nothing is trained.",
        panel=SCORES,
    ),
]
Baseline = Annotated[
    str | None,
    option(
        "NAME",
        "With --score: the column or the model file of each party's own model.",
        panel=SCORES,
    ),
]
Final = Annotated[
    bool, typer.Option("--final", help="Also train a model on all rows, to use after the audit.")
]
Model = Annotated[
    ModelKind | None,
    typer.Option(
        help="Which built-in model to train: a small network, by default, or logistic regression."
    ),
]
Period = Annotated[
    str | None,
    option("COL=FROM..TO", "Read only the rows in this range of a column, as in year=1991..1994."),
]
ModelInUse = Annotated[
    str | None,
    option(
        "NAME",
        "Which of the run's models to use. Default: its first strategy, or the point that a "
        "sweep chose for it.",
    ),
]
AllNew = Annotated[
    bool,
    typer.Option(
        "--all-new", help="Keep every row, because you know that the run had none of these people."
    ),
]
