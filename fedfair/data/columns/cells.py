"""What a cell of text means: that it is missing, or which value it is, however it is spelled."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array

TEXT = pd.StringDtype("pyarrow")

MISSING = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "?", "#N/A", "<NA>"})
_NOT_KNOWN = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "\\n", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."}
    | {"missing", "unknown", "unknown/invalid", "not known", "not recorded", "not stated"}
)
# These say why a number or a group is not there. In a label or an input they may be a value.
NOT_GIVEN = frozenset(
    {f"not {how}" for how in ("available", "reported", "provided", "specified", "collected")}
    | {"not evaluated", "unavailable", "unspecified", "unable to obtain"}
)
# In any case, these name no group, class or number, though they can be an input's categories.
# Registries put a reason in brackets to show that it is no value.
UNKNOWN = _NOT_KNOWN | {
    f"{left}{reason}{right}"
    for reason in (*_NOT_KNOWN, *NOT_GIVEN, "not applicable", "discrepancy", "pending", "blank")
    for left, right in ("[]", "()", "<>")
}
NO_NUMBER = frozenset(
    {*UNKNOWN, *NOT_GIVEN, "exempt", "not applicable", "not done", "not measured"}
    | {"refused", "declined", "don't know", "no answer"}
)
YES = frozenset({"1", "yes", "y", "true", "t"})
NO = frozenset({"0", "no", "n", "false", "f"})
INVISIBLE = re.compile("[\x00\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}]")
CODES = "label codes"  # in a table's `attrs`: by each code that its file had, the label's words
INITIALS = {"f": "female", "m": "male"}


def as_text(cells: pd.Series) -> pd.Series:
    """Convert cells of any type to strings with no spaces at either end. Missing stays missing."""
    return cells.astype(TEXT).str.strip()


def tidy(cells: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Strip each cell's text, and make those in `missing` missing. Numbers are left as they are."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = as_text(cells)
    return text.mask(text.isin(missing))


def plain(value: object) -> str:
    """A cell as text, so that 1, 1.0, "1.0" and "1" are one value. "007" stays as it is."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", verbatim(value))


def verbatim(value: object) -> str:
    """Return a cell as text, without invisible characters or outer spaces. "1.0" stays "1.0"."""
    return unicodedata.normalize("NFC", INVISIBLE.sub("", str(value))).strip()


def names_no_group(text: str, column: str) -> bool:
    """Whether a cell only says that the group is unknown, as "Sex Not Available" does.

    `column` is the heading, whose words may start the cell.
    """
    subjects = "|".join(["information", "data", *re.findall(r"[^\W_]+", folded(column))])
    said = re.sub(rf"^(({subjects}|sex|gender|race|ethnicity) )+| by .*", "", folded(text))
    parts = [said] if said in UNKNOWN else re.split(r" ?/ ?| or ", said)
    return all(part in UNKNOWN or part in NOT_GIVEN for part in parts)


def distinct(
    cells: pd.Series, spelling: Callable[[object], str] = plain
) -> tuple[Array, list[str]]:
    """Return each cell's index among the column's distinct texts, and those texts.

    An empty cell has -1. `spelling` turns a cell into its text.
    """
    codes, values = pd.factorize(cells)
    merged, texts = pd.factorize(np.array([spelling(each) or None for each in values], object))
    return recode(codes, merged), list(texts)


def recode(codes: Array, new: Sequence[int] | Array) -> Array:
    """Look each code up in `new`. The code -1 stays."""
    return np.append(np.asarray(new, np.int64), -1)[codes]


def folded(text: str) -> str:
    """Reduce text to a form for comparing, in which case and extra spaces make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def meanings(texts: Iterable[str]) -> list[str]:
    """Give each of a column's texts a key that is the same for all spellings of one value.

    "Male" and "male." share a key. So do "M" and "male", and, in a column of only yes and no, "Y"
    and "1".
    """
    keys = [folded(text).removesuffix(".") for text in texts]
    found = set(keys)
    if found <= YES | NO and found & YES and found & NO:
        return ["yes" if key in YES else "no" for key in keys]
    spelled_out = {initial: word for initial, word in INITIALS.items() if word in found}
    return [spelled_out.get(key, key) for key in keys]


def match(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """Find each text's index in `known`: by its spelling, or else by its meaning, or else -1."""
    keys = meanings([*known, *texts])
    exact = {text: at for at, text in enumerate(known)}
    loose = {key: at for at, key in enumerate(keys[: len(known)])}
    pairs = zip(texts, keys[len(known) :], strict=True)
    return [exact.get(text, loose.get(key, -1)) for text, key in pairs]


def categorise(
    cells: pd.Series,
    notes: list[str],
    keep_case: bool = False,
    absent: Collection[str] = (),
    spelling: Callable[[object], str] = plain,
) -> tuple[Array, list[str]]:
    """Find a column's categories, merging the spellings that mean the same.

    Args:
        cells: The column.
        notes: Gains a sentence if any spellings were merged.
        keep_case: Whether to keep every spelling as a category of its own.
        absent: Texts, in `folded` form, that count as missing.
        spelling: Turns a cell into its text.

    Returns:
        Each cell's index among the categories, or -1 if it is missing; and the categories, sorted,
        each in its commonest spelling.
    """
    codes, texts = distinct(cells, spelling)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    ranked = [texts[at] for at in np.argsort(-counts, kind="stable")]
    ranked = [text for text in ranked if folded(text) not in absent]
    spellings: dict[str, list[str]] = {}
    for text, key in zip(ranked, ranked if keep_case else meanings(ranked), strict=True):
        spellings.setdefault(key, []).append(text)
    ordered = sorted(spellings.values(), key=lambda each: (folded(each[0]), each[0]))
    if merged := [" = ".join(each) for each in ordered if len(each) > 1]:
        notes.append(
            f"In '{cells.name}', these spellings are one value: {'; '.join(merged[:5])}"
            f"{' and others' * (len(merged) > 5)} (data.keep_case)."
        )
    index = {text: at for at, each in enumerate(ordered) for text in each}
    return recode(codes, [index.get(text, -1) for text in texts]), [each[0] for each in ordered]


def place(cells: pd.Series, position: int, origin: str) -> str:
    """Say where a cell is, for a message: "a.csv, column 'age', data row 7"."""
    return f"{origin}, column '{cells.name}', {row_name(cells.index, position)}"


def row_name(index: pd.Index, position: int) -> str:
    """Name a row as the user's file has it, counting from 1, even if rows have been dropped."""
    if index.names == ["file", "row"]:
        return f"file {index[position][0]}, data row {index[position][1] + 1}"
    return f"data row {(index[position] if index.name == 'row' else position) + 1}"
