"""Keep the help of positional arguments.

Click 8.5 erases the help that Typer 0.20 gives an argument, and Flower allows no later Typer.
"""

from typing import Any, get_type_hints

from typer.core import TyperArgument, TyperGroup
from typer.models import ArgumentInfo


class WithArgumentHelp(TyperGroup):
    """A group of commands that gives each argument back the help that it was declared with."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for command in self.commands.values():
            for argument in command.params:
                if isinstance(argument, TyperArgument) and not argument.help:
                    hint = get_type_hints(command.callback, include_extras=True)[argument.name]
                    declared = (
                        each for each in hint.__metadata__ if isinstance(each, ArgumentInfo)
                    )
                    argument.help = next(declared).help
