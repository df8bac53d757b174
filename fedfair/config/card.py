"""What only people know of a model, for its card."""

from fedfair.base.settings import Settings


class Card(Settings):
    developer: str = ""
    contact: str = ""
    intended_use: str = ""
    users: str = ""
    out_of_scope: str = ""
    data_origin: str = ""
    groups: str = ""  # how they were recorded, and why they were chosen
    ethics: str = ""
    involvement: str = ""  # of patients or the public
    oversight: str = ""
