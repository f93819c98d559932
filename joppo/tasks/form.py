"""An answer form: one description that renders targets, parses answers and constrains sampling."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

Values = Mapping[str, str | float]


@dataclass(frozen=True)
class Text:
    """One line of free text, of at most `limit` tokens when sampled."""

    name: str
    limit: int
    END = "\n"

    def write(self, value: str | float) -> str:
        return f" {' '.join(str(value).split())}{self.END}"


@dataclass(frozen=True)
class Score:
    """A score from 1 to 5, written `d.d` or, with `levels`, as one digit from 1 to 9 in steps of a half."""

    name: str
    levels: bool = False

    @property
    def options(self) -> dict[str, float]:
        """Every way to write the score, with its value."""
        if self.levels:
            return {str(level): (level + 1) / 2 for level in range(1, 10)}
        return {f"{tenths / 10:.1f}": tenths / 10 for tenths in range(10, 51)}

    def write(self, value: str | float) -> str:
        return min(self.options.items(), key=lambda option: abs(option[1] - float(value)))[0]

    def read(self, number: str) -> float | None:
        if self.levels:
            return self.options.get(number)
        return float(number) if 1 <= float(number) <= 5 else None


Field = Text | Score
_NUMBER = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)")


@cache
def _pattern(literal: str, start: str) -> re.Pattern[str]:
    """Match `literal` in any letter case and with any spacing between its words."""
    return re.compile(start + r"\s*".join(map(re.escape, literal.split())), re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Form:
    """A sequence of fields, each after its literal text. The last field is a score."""

    fields: tuple[tuple[str, Field], ...]

    @property
    def scores(self) -> list[str]:
        return [field.name for _, field in self.fields if isinstance(field, Score)]

    @property
    def texts(self) -> list[str]:
        return [field.name for _, field in self.fields if isinstance(field, Text)]

    @property
    def writable(self) -> bool:
        """False for a form of one-token scores, which is for models that cannot write."""
        return not all(isinstance(field, Score) and field.levels for _, field in self.fields)

    def pieces(self, values: Values) -> list[str]:
        """The answer, cut wherever the sampler changes from forced to chosen tokens or back."""
        return [piece for literal, field in self.fields for piece in (literal, field.write(values[field.name]))]

    def render(self, values: Values) -> str:
        return "".join(self.pieces(values))

    def parse(self, answer: str) -> Values | None:
        """The fields of an answer that is this form, whole and once; otherwise None."""
        values: dict[str, str | float] = {}
        at = 0
        for index, (literal, field) in enumerate(self.fields):
            if not (label := _pattern(literal, r"\s*").match(answer, at)):
                return None
            value: str | float | None = None
            if isinstance(field, Text):
                # Text runs to the line that starts with the next literal, so it may span lines.
                if end := _pattern(self.fields[index + 1][0], r"^[ \t]*").search(answer, label.end()):
                    value, at = " ".join(answer[label.end() : end.start()].split()), end.start()
            elif number := _NUMBER.match(answer, label.end()):
                value, at = field.read(number[1]), number.end()
            if not value:
                return None
            values[field.name] = value
        return None if answer[at:].strip() else values
