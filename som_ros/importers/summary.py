"""What an importer tells its user at the end."""

from __future__ import annotations

from collections import Counter


class Summary:
    """What was found, assumed and skipped. Whatever does not reach the bag is named here."""

    def __init__(self) -> None:
        self._found: list[str] = []
        self._assumed: dict[str, None] = {}
        self._skipped: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def found(self, text: str) -> None:
        self._found.append(text)

    def assumed(self, text: str) -> None:
        self._assumed[text] = None

    def skipped(self, things: str, example: object = "", count: int = 1) -> None:
        """Count some more of `things`, a plural with its cause: "images that are missing"."""
        if count:
            self._skipped[things] += count
            self._examples.setdefault(things, f", such as {example}" if example != "" else "")

    @property
    def skipped_lines(self) -> list[str]:
        return [f"skipped {n} {things}{self._examples[things]}" for things, n in self._skipped.items()]

    def __str__(self) -> str:
        return "\n".join(
            [
                *(f"found {text}" for text in self._found),
                *(f"assumed {text}" for text in self._assumed),
                *self.skipped_lines,
            ]
        )
