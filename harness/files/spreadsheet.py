"""CSV in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

# A spreadsheet set to another language splits at semicolons, so a formula could start after one too.
_FORMULA = re.compile(r"(^|;)(?=[ \"']*[=+\-@])")
_DEFUSED = re.compile(r"(^|;)'(?=[ \"']*[=+\-@])")


def csv_text(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers keep every digit."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in chain([headings], rows):
        writer.writerow(
            _FORMULA.sub(r"\1'", " ".join(cell.split())) if isinstance(cell, str) else cell for cell in row
        )
    return text.getvalue()


def as_typed(cell: str) -> str:
    """A text cell of such a file, without the apostrophes that kept it from being a formula."""
    return _DEFUSED.sub(r"\1", cell)
