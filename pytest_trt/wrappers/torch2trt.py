"""torch2trt: a state dict with `engine`, `input_names` and `output_names` for each TRTModule."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pytest_trt.facts.wrapped import Claims, Wrapped
from pytest_trt.wrappers import OLD_PYTORCH, archives
from pytest_trt.wrappers.pickles import chunks_of, containers_in

# Without a zip archive, the state follows a magic number, a version and facts of the machine.
_OLD_PICKLES = 4


def read(path: Path) -> Iterator[Wrapped]:
    with path.open("rb") as stream:
        is_old = stream.read(len(OLD_PYTORCH)) == OLD_PYTORCH
    if is_old:
        containers = containers_in(archives.ArchivePart(path), _OLD_PICKLES)
    else:
        pickles = (part for part in archives.parts_of(path) if not part.is_graph)
        containers = [container for part in pickles for container in containers_in(part)]
    modules = [
        (state, prefix)
        for state in containers
        if isinstance(state, dict)
        for prefix in (key.removesuffix("engine") for key in state if key.endswith("engine"))
        if {f"{prefix}input_names", f"{prefix}output_names"} <= state.keys()
        and not _is_a_word(state[f"{prefix}engine"])
    ]
    for index, (state, prefix) in enumerate(modules):
        inputs, outputs = (_names(state.get(f"{prefix}{s}_names")) for s in ("input", "output"))
        claims = Claims(inputs, outputs)
        extract = partial(_extract, state[f"{prefix}engine"])
        yield Wrapped("a torch2trt file", extract, claims, index, len(modules))


def _is_a_word(engine: object) -> bool:
    """Another tool's settings may have the same keys, with an engine such as "onnx"."""
    return isinstance(engine, str) and engine.isprintable() and bool(engine)


def _names(value: object) -> tuple[str, ...] | None:
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return tuple(value)
    return None


def _extract(engine: object, target: Path) -> Path:
    return archives.write(chunks_of(engine), target)
