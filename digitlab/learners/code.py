"""A user's model with the code that it needs: its fingerprint, and its way to a worker."""

import functools
import hashlib
import json
import numbers
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

PACKAGE = Path(__file__).parents[1]
INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")


class Walk:
    """Describes a value and the user's own functions and classes that it reaches.

    Comments, layout and line numbers play no part. A library's code counts by its name alone.
    """

    def __init__(self) -> None:
        self.modules: set[types.ModuleType] = set()  # the user's own, of those that were reached
        self.seen: dict[int, tuple[int, Any]] = {}  # each is kept, so that no id is used twice

    def __call__(self, value: Any) -> Any:
        if isinstance(value, numbers.Number | str | bytes | None):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, list | tuple):
            return [self(x) for x in value]
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(self(x)) for x in value)
        if id(value) in self.seen:
            return f"as number {self.seen[id(value)][0]}"
        self.seen[id(value)] = len(self.seen), value
        if isinstance(value, dict):
            return [
                [self(key), self(x)] for key, x in sorted(value.items(), key=lambda x: str(x[0]))
            ]
        if isinstance(value, np.ndarray):
            return self(value.tolist()) if value.dtype == object else _hash(value.tobytes())
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        return [self(type(value)), self(_state(value, self._is_own(type(value).__module__)))]

    def _definition(self, value: Any) -> Any:
        if not self._is_own(value.__module__):
            # Libraries move things among their private modules.
            name = f"{value.__module__.partition('.')[0]}.{value.__qualname__}"
            return [name, self(value.__wrapped__)] if hasattr(value, "__wrapped__") else name
        if isinstance(value, type):
            members = {x: y for x, y in vars(value).items() if callable(y) or not x.startswith("_")}
            return [value.__name__, self(value.__bases__), self(members)]
        names = list(
            dict.fromkeys(name for code in _codes(value.__code__) for name in code.co_names)
        )
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        for name, module in list(used.items()):
            if isinstance(module, types.ModuleType) and self._is_own(module.__name__):
                used[name] = {x: vars(module)[x] for x in names if x in vars(module)}
        steps = [
            [x.co_code.hex(), x.co_names, self([_constant(y, value) for y in x.co_consts])]
            for x in _codes(value.__code__)
        ]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [steps, self([value.__defaults__, value.__kwdefaults__, closure, used])]

    def _is_own(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if module is None or name == "__main__":
            return True
        file = getattr(module, "__file__", None)
        if not file or INSTALLED.search(file) or Path(file).is_relative_to(PACKAGE):
            return False
        top = sys.modules[module.__name__.partition(".")[0]]
        has_metadata = any(
            Path(top.__file__ or file).parents[1].glob(f"{top.__name__}-*.dist-info")
        )
        if has_metadata or Path(file).is_relative_to(sysconfig.get_path("stdlib")):
            return False
        self.modules.add(module)
        return True


def fingerprint(value: Any) -> str:
    return _hash(json.dumps(Walk()(value)).encode())


def portable(value: Any, code: Any) -> bytes:
    """A pickle for a worker, with the user's modules that `code` reaches inside it."""
    (walk := Walk())(code)
    added = [
        x for x in walk.modules if x.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def as_text(value: Any) -> str:
    """A parameter for a table: short, and the same in every process."""
    is_named = isinstance(value, type | types.FunctionType)
    return _without_addresses(value.__name__ if is_named else str(value))[:200]


def _state(value: Any, is_own: bool) -> Any:
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | staticmethod | classmethod):
        return getattr(value, "fget", None) or getattr(value, "__func__", None)
    if hasattr(value, "shape"):  # a tensor of first weights, which are drawn anew at each start
        return str(value.shape)
    if hasattr(value, "get_config"):  # Keras numbers the names of its objects as they are made
        return {name: x for name, x in value.get_config().items() if name != "name"}
    if hasattr(value, "__dict__") and (is_own or type(value).__repr__ is object.__repr__):
        return vars(value)
    children = [*value.children()] if hasattr(value, "named_children") else []  # PyTorch's
    return [_without_addresses(repr(value)), children]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


def _constant(value: Any, function: types.FunctionType) -> Any:
    return None if isinstance(value, types.CodeType) or value is function.__doc__ else value


def _without_addresses(text: str) -> str:
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", text).split())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
