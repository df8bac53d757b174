"""`fedfair deploy`: one command for each step. Heavy imports wait inside them."""

import typer

from fedfair.cli.arguments import WithArgumentHelp
from fedfair.cli.deploy import at_coordinator, at_site, for_anyone

deploy = typer.Typer(
    cls=WithArgumentHelp, no_args_is_help=True, help="Audit real sites, each on its own machine."
)
for module in (at_coordinator, at_site, for_anyone):
    deploy.add_typer(module.commands)
