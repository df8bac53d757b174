"""The settings that put a table into the names, codes and units of a study."""

from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, model_validator

from fedfair.base.settings import Settings

TRANSLATION = ("rename", "recode", "factor")  # keys of `data`


def _number_or_fraction(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError, OverflowError):
        raise ValueError(f"write a number such as 7.5, or 1/12, and not '{value}'.") from None


def _no_blank_code(codes: dict[str, str | None]) -> dict[str, str | None]:
    if not all(code.strip() for code in codes):
        raise ValueError("a blank is no code. If it means no, see data.blank_is_no.")
    return codes


def _ends(value: Any) -> Any:
    return value.replace("..", ",").split(",") if isinstance(value, str) else value


Factor = Annotated[PositiveFloat, BeforeValidator(_number_or_fraction)]
# From a table's own code to the study's. With none, the cell is missing.
Codes = Annotated[dict[str, str | None], AfterValidator(_no_blank_code)]


class Quantity(Settings):
    """The unit and the possible range of one column of numbers. Each entry of `data.quantities` has
    these keys.
    """

    unit: str = ""
    """The unit that the numbers must be in, such as `mmHg`. A cell that names another unit stops
    the audit.
    """

    range: Annotated[tuple[float, float] | None, BeforeValidator(_ends)] = None
    """The least and the most that a number can be, as in `[60, 300]`. Up to 1% of a party's
    numbers, or three of them, may lie outside it, and become missing. More than that stops the
    audit.
    """

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range: write the least and then the most, such as 60,300.")
        return self

    def in_words(self) -> str:
        """The range and the unit for a reader, as in "60 to 300 mmHg"."""
        ends = "{:g} to {:g}".format(*self.range) if self.range else ""
        return f"{ends} {self.unit}".strip()
