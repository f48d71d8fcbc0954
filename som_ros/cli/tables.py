"""Tables on standard output."""

from collections.abc import Sequence


def print_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The first columns are text, and the rest numbers, which stand to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())
