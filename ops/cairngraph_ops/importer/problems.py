"""Bad rows: finding them among the good ones, and saying where they are."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final

from cairngraph.errors import InvalidArgument

_REPORTED_MAX: Final = 20
_SHOWN_CHARACTERS: Final = 40


class BadRow(Exception):
    """The first bad one among the rows that a function was given."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class Problems:
    """Collects the bad rows of one file, so that they can be fixed in one go."""

    def __init__(self, path: Path, unit: str = "line") -> None:
        self._path = path
        self._unit = unit
        self._found: list[str] = []

    def check(self, rows: Any, lines: Sequence[int], read: Callable[[Any], object]) -> None:
        """Call `read` on `rows`, and on the slices around each row for which it raises BadRow."""
        while lines:
            try:
                read(rows)
                return
            except BadRow as error:
                row, problem = error.row, str(error)
            # Columns are read one by one, so a later column may have an earlier fault.
            self.check(rows[:row], lines[:row], read)
            self._found.append(f"{self._path}, {self._unit} {lines[row]}: {problem}")
            if len(self._found) == _REPORTED_MAX:
                self._found.append(f"The check stopped after {_REPORTED_MAX} bad rows")
                self.raise_any()
            rows, lines = rows[row + 1 :], lines[row + 1 :]

    def raise_any(self) -> None:
        if self._found:
            raise InvalidArgument("\n".join(self._found))


def first_failure(cells: Any, attempt: Callable[[Any], object]) -> int:
    """Find by bisection the first of `cells` that `attempt` refuses, which Arrow does not say."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(cells[low:middle])
            low = middle
        except (ValueError, InvalidArgument):
            high = middle
    return low


def bad_line(path: Path, line: int, problem: str) -> InvalidArgument:
    return InvalidArgument(f"{path}, line {line}: {problem}")


def show(cell: str, characters: int = _SHOWN_CHARACTERS) -> str:
    """Quote a cell for a message."""
    return repr(cell if len(cell) <= characters else cell[:characters] + "...")
