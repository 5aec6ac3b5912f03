"""The user's metric: importing it, calling it, and seeing which arrays it reads."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pytest_trt.facts.text import nearest, quote
from pytest_trt.files.arrays import Arrays
from pytest_trt.rules.accuracy.samples import NoScore
from pytest_trt.rules.accuracy.verdict import invalid
from pytest_trt.runtime.dtypes import Array
from pytest_trt.settings.options import absolute

SIGNATURE = "It is called as metric(outputs, labels), and returns one number."


class Mistake(NoScore):
    """More samples would not help the metric."""


class Watched(dict[str, Array]):
    """Notes which arrays are read. Any use but a look-up by name counts for all of them."""

    def __init__(self, arrays: Arrays, read: set[str]) -> None:
        super().__init__(arrays)
        self._read = read

    def __getitem__(self, name: str) -> Array:
        self._read.add(name)
        return super().__getitem__(name)

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            self._read.update(dict.keys(self))
        return super().__getattribute__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        self._read.add(str(name))
        return super().__contains__(name)


class UsersMetric:
    def __init__(self, function: Callable[..., object], path: Path, name: str) -> None:
        self._function, self._path, self.name = function, path, name

    def __call__(self, outputs: Arrays, labels: Arrays) -> float:
        try:
            # It is also given wrong answers and parts of the samples, which it may warn about.
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                value = self._function(outputs, labels)
        except (KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:  # sys.exit() and pytest.skip() raise no Exception.
            kind = Mistake if isinstance(error, NameError | ImportError) else NoScore
            raise kind(_raised(error, self._path)) from error
        return _number(value)


def _number(value: Any) -> float:
    shape = tuple(getattr(value, "shape", ()))
    if isinstance(value, bool | np.bool_ | str) or not hasattr(value, "__float__"):
        what = "None" if value is None else f"a {type(value).__name__}"
        raise Mistake(f"returned {what}, and not a number.")
    if math.prod(shape) != 1:
        raise Mistake(f"returned an array of shape {list(shape)}, and not one number.")
    number = float(value.item() if shape else value)
    if not math.isfinite(number):
        raise NoScore(f"returned {number}.")
    return number


def _raised(error: BaseException, path: Path) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    place = "".join(f"\nAt {quote(path.name)}:{frame.lineno}." for frame in frames[-1:])
    return f"raised {type(error).__name__}: {error}{place}"


@contextlib.contextmanager
def imported(root: Path, setting: str) -> Iterator[UsersMetric]:
    """Import `metrics.py:top1`. Its neighbours can be imported until the block ends."""
    file, _, name = setting.rpartition(":")
    path = absolute(root, file)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise invalid(
            f"The metric's file {quote(file)} cannot be read: {error.strerror}."
        ) from None
    with _as_module(path, root) as module:
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise invalid(f"Importing {quote(file)} {_raised(error, path)}") from None
        functions = {key: each for key, each in vars(module).items() if callable(each)}
        if name not in functions:
            raise invalid(f"{quote(file)} has no function {name}. {nearest(name, functions)}")
        try:
            with contextlib.suppress(ValueError):  # Compiled code may have no signature.
                inspect.signature(functions[name]).bind({}, {})
        except TypeError as error:
            raise invalid(f"{name} cannot be called: {error}.", SIGNATURE) from None
        yield UsersMetric(functions[name], path, name)


@contextlib.contextmanager
def _as_module(path: Path, root: Path) -> Iterator[types.ModuleType]:
    """Afterwards its neighbours are forgotten, since another model's may have the same names."""
    top = next((f for f in path.parents if not (f / "__init__.py").is_file()), path.parent)
    parts = path.relative_to(top).with_suffix("").parts
    module = types.ModuleType(".".join(parts))
    module.__file__, module.__package__ = str(path), ".".join(parts[:-1])
    folders, before = [str(folder) for folder in (path.parent, top, root)], dict(sys.modules)
    sys.path[:0] = folders
    sys.modules[module.__name__] = module
    try:
        yield module
    finally:
        new = {name: sys.modules[name] for name in sys.modules.keys() - before.keys()}
        for name in [name for name, each in new.items() if _is_from(folders, name, each)]:
            del sys.modules[name]
        if module.__name__ in before:
            sys.modules[module.__name__] = before[module.__name__]
        for folder in folders:
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)


def _is_from(folders: list[str], name: str, module: object) -> bool:
    """Return whether it was found in these very folders, and not in an environment below them."""
    file = Path(str(inspect.getattr_static(module, "__file__", "")))
    places = (Path(folder, *name.split(".")) for folder in folders)
    return any(file in (place.with_suffix(".py"), place / "__init__.py") for place in places)
