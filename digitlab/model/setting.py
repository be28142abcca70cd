"""What the search and the analysis know of any model: its parameters, as text."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

MODEL = "model"  # the parameter that holds a model's name in its study
LAYERS = "hidden", "conv"  # these stay text, as 100x50, even with one layer


@dataclass(frozen=True, eq=False)
class Setting:
    values: dict[str, str]
    key: str  # equal for settings that differ only in their seed
    seed: int
    telling: tuple[str, ...] = ()  # the parameters that are not at their defaults

    @property
    def id(self) -> str:
        return f"{zlib.crc32(self.key.encode()):08x}"

    def named(self, name: str) -> Self:
        if not name:
            return self
        return replace(self, values={**self.values, MODEL: name}, key=f"{self.key} {name}")

    def text(self, name: str) -> str:
        return self.values.get(name) or "none"

    def number(self, name: str) -> float | None:
        """A parameter's value, if it has a place on an axis."""
        try:
            return None if name == MODEL else float(self.text(name))
        except ValueError:
            return None

    def value(self, name: str) -> Any:
        """As a table of data holds it."""
        text, number = self.values.get(name), self.number(name)
        if text is None or name in (*LAYERS, MODEL):
            return text
        if number is not None:
            return int(text) if text.lstrip("-").isdecimal() else number
        return {"True": True, "False": False, "None": None}.get(text, text)

    def label(self, names: Iterable[str]) -> str:
        """Among named models, each has parameters of its own."""
        if MODEL not in self.values:
            return " ".join(f"{name}={self.text(name)}" for name in names)
        others = [f"{x}={self.values[x]}" for x in names if x != MODEL and x in self.values]
        return " ".join([self.values[MODEL], *others])


class HasSetting(Protocol):
    @property
    def setting(self) -> Setting: ...
