"""What only people know of a model, for its card."""

from fedfair.base.settings import Settings


class Card(Settings):
    """What only people know about a model, for its card. Each is free text, and changes no result.

    The card shows a blank to fill in for any that you leave out. See docs/how-to/report.md.
    """

    developer: str = ""
    """Who made the model."""

    contact: str = ""
    """Whom to contact with questions about the model."""

    intended_use: str = ""
    """Which decision the model is meant to support, and for which people."""

    users: str = ""
    """Who is meant to act on the model's predictions."""

    out_of_scope: str = ""
    """What the model must not be used for."""

    data_origin: str = ""
    """Where the rows came from, and how and when they were collected."""

    groups: str = ""
    """How people's groups were recorded, and why those groups were chosen for the audit."""

    ethics: str = ""
    """The ethical approval or consent under which the data was used."""

    involvement: str = ""
    """How patients or the public were involved."""

    oversight: str = ""
    """Who oversees the model once it is in use, and how."""
