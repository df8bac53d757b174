"""The largest table and experiment that an audit takes."""

from fedfair.errors import InputError

MAX_FILE_BYTES = 2**31
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CATEGORIES = 1_000
MAX_CLASSES = 100
MAX_GROUPS = 100
MAX_PARTIES = 1_000
MAX_FEATURES = 10_000  # after one-hot encoding
MAX_ENCODED_CELLS = 1_000_000_000  # rows times features, four bytes each
MAX_SEEDS = 1_000
MAX_YAML_VALUES = 100_000  # with each alias written out
MAX_YAML_DEPTH = 32


def require_within(count: int, limit: int, what: str, where: str, fix: str) -> None:
    """Raise an InputError if `where` has more of `what` than the limit, and suggest the `fix`."""
    if count > limit:
        raise InputError(f"{where} has {count:,} {what}, and the limit is {limit:,}. {fix}")


def require_shape(rows: int, columns: int, origin: str) -> None:
    """Raise an InputError if a table has more rows or columns than an audit takes."""
    require_within(rows, MAX_ROWS, "rows", origin, "Audit a sample of them.")
    require_within(columns, MAX_COLUMNS, "columns", origin, "Save it with fewer.")
