"""Tables for the terminal, JSON and the report."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from prettytable import PrettyTable

from mmsynssl.utils import write_json
from mmsynssl.utils.files import PathLike


def format_mean_std(values: Sequence[float], min_decimals: int = 1) -> str:
    """Format the mean of ``values`` to three significant digits.

    Args:
        values: With more than one, the sample standard deviation is appended.
        min_decimals: The minimum number of digits after the decimal point.

    Returns:
        Text such as ``'63.0 ± 3.6'``, or ``''`` for no values.
    """
    if not values:
        return ''
    mean = np.mean(values)
    decimals = max(min_decimals, sum(abs(mean) < x for x in (100, 10, 1)))
    if len(values) == 1:
        return f'{mean:.{decimals}f}'
    return f'{mean:.{decimals}f} ± {np.std(values, ddof=1):.{decimals}f}'


@dataclass
class Table:
    """A table with a title and a footnote.

    Args:
        title: The text above the table.
        columns: The column titles.
        rows: The values of each row, one for each column.
        note: The text below the table.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ''

    def format_cells(self) -> list[list[str]]:
        """Return the rows as text, with three significant digits a float."""
        return [
            [
                format_mean_std([x]) if isinstance(x, float) else str(x)
                for x in row
            ]
            for row in self.rows
        ]

    def __str__(self) -> str:
        table = PrettyTable(self.columns, align='r')
        table.add_rows(self.format_cells())
        # A path stays on one line, so that it can be copied.
        wrapper = textwrap.TextWrapper(
            79, break_long_words=False, break_on_hyphens=False
        )
        note = '\n'.join(map(wrapper.fill, self.note.splitlines()))
        return f'{self.title}\n{table}\n{note}'.strip()

    def save(self, path: PathLike) -> None:
        """Write the table as JSON; reports show those in ``table*.json``."""
        write_json(path, asdict(self))


def read_tables(directory: Path) -> list[Table]:
    """Read the ``table*.json`` files of ``directory``, sorted by name."""
    paths = sorted(directory.glob('table*.json'))
    return [Table(**json.loads(path.read_text())) for path in paths]
