"""Find a table's columns and read their cells. Every refusal names the place and a likely cause."""

import difflib
import re
import unicodedata
from collections.abc import Hashable
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from fairrl.inputs import plain

NAMES = ("state", "action", "next_state")


def header_key(header: Any) -> str:
    """A header without its letter case, spaces and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", name_key(header)).casefold()


def clean_name(name: Any) -> Hashable:
    """A name without its padding. An empty row makes pandas read the name 1 as 1.0."""
    name = plain(name)
    if isinstance(name, float) and name.is_integer():
        return int(name)
    return name.strip() if isinstance(name, str) else name


def name_key(name: Any) -> str:
    """Equal for the same name in two columns, of which pandas may have read one as numbers."""
    return unicodedata.normalize("NFC", str(clean_name(name)))


class Sheet:
    """The columns that a model needs, from the rows that are not empty."""

    def __init__(self, table: Any, rewards: list[Hashable], optional: tuple[str, ...]) -> None:
        if not isinstance(table, pd.DataFrame):
            raise ValueError(
                f"The table must be a pandas DataFrame, not {type(table).__name__}. "
                "Read a file with pandas.read_csv or pandas.read_excel."
            )
        levels = [name for name in table.index.names if name is not None and name not in table]
        self.table = table.reset_index(levels) if levels else table
        places: dict = {name: self._find(name, name in optional) for name in (*NAMES, *optional)}
        for name in rewards:
            if (place := self._find(name, False)) in places.values():
                raise ValueError(
                    f"The column {name!r} is asked for twice. Give each agent its own."
                )
            places[name] = place
        self.columns = {name: self.table.iloc[:, k] for name, k in places.items() if k is not None}
        blank = np.column_stack([_blank(column) for column in self.columns.values()])
        used = ~blank.all(axis=1)
        if not used.any():
            raise ValueError("The table has no rows.")
        self.columns = {name: column[used] for name, column in self.columns.items()}
        for row, k in np.argwhere(blank[used])[:1]:
            self._refuse_blank(row, list(self.columns)[k], blank[used][row].sum())

    def _find(self, name: Hashable, optional: bool) -> int | None:
        headers = list(self.table.columns)
        found = [k for k, header in enumerate(headers) if header_key(header) == header_key(name)]
        if name not in (*NAMES, "probability"):  # agents may differ by no more than letter case
            found = [k for k in found if name_key(headers[k]) == name_key(name)] or found
        twin = found and f"{headers[found[0]]}.1" in headers  # how read_csv renames a repeat
        if len(found) > 1 or twin:
            raise ValueError(
                f"More than one column is headed {name!r}. Remove or rename the others."
            )
        if found or optional:
            return found[0] if found else None
        raise ValueError(f"The table has no column {name!r}. {self._why_missing(name)}")

    def _why_missing(self, name: Hashable) -> str:
        top = self.table.head(20)
        lines = [top.columns, *((*np.atleast_1d(row[0]), *row[1:]) for row in top.itertuples())]
        for k, line in enumerate(lines):
            text = ",".join(map(str, line))
            if not all(header_key(wanted) in header_key(text) for wanted in NAMES):
                continue
            if k > 0:
                return (
                    f"The header seems to be {k} row(s) further down, under a title or empty rows. "
                    "Pass `skiprows` or `header` to pandas."
                )
            for cell, sep in ((str(cell), sep) for cell in line for sep in ";\t|, "):
                if sep in cell and "action" in cell.casefold() and "state" in cell.casefold():
                    return f"The headers have run together. Read the file with sep={sep!r}."
            if any(str(cell).strip().startswith(('"', "'")) for cell in line):
                return "The headers kept their quotes. Try skipinitialspace=True, or `quotechar`."
        shown = ", ".join(map(repr, top.columns[:12]))
        if near := self.near(name):
            return f"Did you mean {near!r}? The columns are {shown}."
        return f"The columns are {shown}. If those are not the headers, check `header` and `sep`."

    def near(self, name: Hashable) -> Any:
        """The header that is most like a name that was not found, if any is."""
        spelled = {header_key(header): header for header in self.table.columns}
        spelled = {
            key: header for key, header in spelled.items() if key not in map(header_key, NAMES)
        }
        close = difflib.get_close_matches(header_key(name), spelled, n=1, cutoff=0.5)
        return spelled[close[0]] if close else None

    def row(self, k: int) -> str:
        """Name the k-th row that is in use, by its label and its content."""
        cells = [self.columns[name].iloc[k] for name in NAMES]
        shown = ", ".join("" if pd.isna(cell) else str(clean_name(cell)) for cell in cells)
        return f"row {plain(self.columns['state'].index[k])!r} ({shown})"

    def _refuse_blank(self, row: int, name: Hashable, count: int) -> None:
        index, last = self.table.index, self.table.iloc[:, -1]
        if not isinstance(index, pd.RangeIndex) and last.isna().all():
            hint = "If each line ends with a separator, read the file with index_col=False."
        elif name == "next_state" and count == 1:
            hint = "To end the process there, name a state and list it in `terminal`."
        elif count > 1 and not any(pd.isna(self.columns[key].iloc[row]) for key in NAMES[:1]):
            hint = "If the row is a note or a total, remove it."
        elif name in NAMES:
            hint = "If it continues the row above, as merged cells do, repeat the name."
        else:
            hint = "Write the number, even if it is 0."
        if name in NAMES:
            hint += " If the name is NA, None or null, read the file with keep_default_na=False."
        raise ValueError(f"The {name!r} cell of {self.row(row)} is empty. {hint}")

    def numbers(self, name: Hashable) -> np.ndarray:
        """One finite number for each row."""
        column = self.columns[name]
        if column.dtype.kind in "biuf":
            values = column.to_numpy(dtype=float)
        else:
            codes, cells = pd.factorize(column.astype(str))
            values = np.array([_number(cell, name == "probability") for cell in cells])[codes]
        for k in np.flatnonzero(~np.isfinite(values))[:1]:
            cell = str(column.iloc[k]).strip()
            hint = "Write a plain, finite number, with no unit or currency sign."
            if re.fullmatch(r"[-+−]?[\d.\s']*,[\d,.]+(e[-+]?\d+)?%?", cell, re.IGNORECASE):
                hint = "Read the file with decimal=',' or thousands=',', whichever the comma means."
            elif header_key(cell) == header_key(name):
                hint = "The header is repeated there. Remove that row."
            raise ValueError(
                f"The {name!r} cell of {self.row(k)} is {cell!r}, not a number. {hint}"
            )
        return values


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    try:
        codes, cells = pd.factorize(column)
    except TypeError:
        raise ValueError(f"The column {column.name!r} holds lists. Use tuples or text.") from None
    return np.array(
        [isinstance(cell, str) and not cell.strip() for cell in cells.tolist()] + [True]
    )[codes]


def _number(cell: str, percent: bool) -> float:
    text = cell.strip().replace("−", "-")
    try:
        if percent and text.endswith("%"):
            return float(text[:-1]) / 100
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ZeroDivisionError):
        return np.nan
