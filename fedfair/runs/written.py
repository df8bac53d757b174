"""Checks and writes the files that `predict` and `export` make, without overwriting other work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from fedfair.base.files import atomic, writing
from fedfair.data.reading.files import NO_TABLES, READERS, read_table
from fedfair.data.reading.packing import PACKINGS, bare
from fedfair.errors import InputError
from fedfair.runs.folder import RunFolder
from fedfair.runs.tables import safe_for_spreadsheets

PARQUET = (".parquet", ".pq")
DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}


def require_free(out: Path, source: Path | None = None, columns: Sequence[str] = ()) -> None:
    """Writing to `out` must destroy neither the `source` of its rows nor a part of any run.

    It replaces only an earlier output: a table that ends in these `columns`, or else a model.
    """
    with writing_to(out):
        target = out.resolve()
        is_source = source and out.exists() and source.exists() and out.samefile(source)
        if out.is_dir() or is_source or any(RunFolder(p).owns(target) for p in target.parents):
            raise InputError(
                f"{out} is a folder, the data, or part of a run. Choose another --out."
            )
        if out.is_file() and out.stat().st_size and not _is_earlier_output(out, columns):
            raise InputError(f"{out} holds something else already. Choose another --out.")


def _is_earlier_output(out: Path, columns: Sequence[str]) -> bool:
    if not columns:
        return out.suffix.lower() == ".onnx"
    with suppress(InputError):
        return list(read_table(out).columns[-len(columns) :]) == list(columns)
    return False


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turn a place that cannot be written into a message."""
    try:
        with writing(out):
            yield
    except OSError as error:
        cause = "part of it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write {out}: {cause}. Choose another --out.") from error


def require_table_format(out: Path) -> None:
    """Refuse a file name that promises a format that cannot be written, such as `.xlsx`.

    A name with an unknown suffix is allowed, and gets CSV.
    """
    outer, inner = out.suffix.lower(), bare(out).suffix.lower()
    other_packing = outer in PACKINGS.keys() - COMPRESSIONS.keys()
    other_kind = inner in {*READERS, *NO_TABLES} - DELIMITERS.keys() and outer not in PARQUET
    if other_packing or other_kind:
        raise InputError(
            f"Cannot write {out.name}. End its name with .csv, .tsv or .parquet. The first two "
            "may be followed by .gz, .bz2, .xz or .zip."
        )


def write_rows(out: Path, rows: pd.DataFrame) -> None:
    """Write a table, in the format that the name of `out` says."""
    with writing_to(out), atomic(out) as partial:
        if out.suffix.lower() in PARQUET:
            # A workbook's column may hold both numbers and text.
            kinds = rows.select_dtypes(object).apply(pd.api.types.infer_dtype)
            mixed = [name for name, kind in kinds.items() if "mixed" in str(kind)]
            rows.astype(dict.fromkeys(mixed, "string")).to_parquet(partial, index=False)
            return
        method = COMPRESSIONS.get(out.suffix.lower())
        member = {"archive_name": out.stem} if method == "zip" else {}
        with partial.open("wb") as file:
            safe_for_spreadsheets(rows, users=True).to_csv(
                file,
                sep=DELIMITERS.get(bare(out).suffix.lower(), ","),
                index=False,
                lineterminator="\n",
                compression={"method": method, **member},
            )
