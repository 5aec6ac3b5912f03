"""How a config has to describe an engine's tensor, as records and as text."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from pytest_trt.consumers.triton.config import Entry, Reshape
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Snapshot, TensorContract
from pytest_trt.facts.text import quote
from pytest_trt.rules.table import RULES

TYPES = {"FLOAT": "TYPE_FP32", "HALF": "TYPE_FP16"} | {
    name: f"TYPE_{name}" for name in ("BF16", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}
# A format's vectorized axis, counted from the end, and the components of a vector.
VECTORS = {
    **{f"CHW{size}": (-3, size) for size in (2, 4, 16, 32)},
    **{"HWC8": (-3, 8), "HWC16": (-3, 16), "DLA_HWC4": (-3, 4)},
    **{"CDHW32": (-4, 32), "DHWC8": (-4, 8)},
}


def is_non_linear(tensor: TensorContract) -> bool:
    """Triton asks without a profile, and so gets the format of profile 0."""
    return tensor.format_in(0) not in ("LINEAR", UNKNOWN)


def declared(tensor: TensorContract) -> tuple[int, ...]:
    """Return the engine's shape. Where it is unknown whether an axis is fixed, its sizes decide."""
    sizes = zip(tensor.shape, _sizes(tensor.observed_shape), strict=True)
    return tuple(seen if size is UNKNOWN else size for size, seen in sizes)


def _sizes(shape: Iterable[object]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC for size in shape)


def first_sizes(tensor: TensorContract, profiles: Iterable[int]) -> list[int]:
    """Return the first axis, or a shape input's first value, at each point of the profiles."""
    return [(*tensor.range(p).at(point), 0)[0] for p in profiles for point in POINTS]


def agree(one: Sequence[int], other: Sequence[int]) -> bool:
    """Return whether two shapes are equal wherever both are fixed."""
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(a == b or DYNAMIC in (a, b) for a, b in sizes)


def has_batch_axis(engine: Snapshot, profiles: Collection[int]) -> bool:
    """Return whether all tensors have the same first size, wherever the profiles tell."""
    tensors = (t for t in engine.tensors if t.mode == "INPUT" or not t.shape_tensor)
    firsts = {tuple(first_sizes(tensor, profiles)) for tensor in tensors}
    return len(firsts) == 1 and all(high > 0 for high in firsts.pop()[2::3])


def cannot_serve(tensor: TensorContract, problem: str, remedy: str) -> Finding:
    message = f"Triton cannot serve {tensor}: {problem}."
    return RULES["triton-cannot-serve"].finding(message, tensor=tensor.name, remedy=remedy)


def obstacle(tensor: TensorContract) -> Finding | None:
    """Return why no config can describe the tensor, if none can."""
    cast = "Cast it at the model's edge, and rebuild."
    if tensor.dtype not in (*TYPES, UNKNOWN):
        return cannot_serve(tensor, f"it has no data type for {tensor.dtype}", cast)
    if is_non_linear(tensor) and tensor.format_in(0) not in VECTORS:
        problem = f"its format {tensor.format_in(0)} is neither linear nor vectorized"
        return cannot_serve(tensor, problem, "Rebuild with a linear format for it.")
    if tensor.shape_tensor:
        types = ("INT32", "INT64") if tensor.mode == "INPUT" else ("INT64",)
        if tensor.dtype not in (*types, UNKNOWN):
            return cannot_serve(tensor, f"such a shape tensor has to be {' or '.join(types)}", cast)
    if not tensor.shape_tensor and not tensor.shape:
        return shapeless(tensor)
    if tensor.shape_tensor and (len(tensor.shape) > 1 or min(declared(tensor), default=1) < 1):
        return shapeless(tensor)
    return None


def shapeless(tensor: TensorContract) -> Finding:
    """Return the finding for a tensor of which `entry_for` makes nothing."""
    if not tensor.shape:
        return cannot_serve(tensor, "it has no scalars", "Export it with shape [1], and rebuild.")
    if tensor.shape_tensor:
        return cannot_serve(
            tensor, "a shape tensor needs one fixed axis", "Export it flat, and rebuild."
        )
    problem = f"a tensor in format {tensor.format_in(0)} has to be written with three dims"
    return cannot_serve(tensor, problem, "Rebuild with a linear format for it.")


def entry_for(
    tensor: TensorContract, batching: bool, profiles: Collection[int] = ()
) -> Entry | None:
    """Return the tensor's entry, if it has one. An axis that `profiles` hold still is fixed."""
    shape = list(_sizes(tensor.observed_shape))
    if tensor.shape_tensor:
        # Under batching, Triton puts the batch size in front of the client's values.
        shape = [size - batching for size in declared(tensor)]
        if len(shape) > 1 or min(shape, default=1) < 1:
            return None
    else:
        if not shape:
            return None
        if tensor.mode == "INPUT" and profiles:
            ends = [end for p in profiles for end in (tensor.range(p).min, tensor.range(p).max)]
            shape = [s[0] if len(set(s)) == 1 else DYNAMIC for s in zip(*ends, strict=True)]
        shape = [size or DYNAMIC for size in shape[batching:]]  # Triton refuses a 0.
    dims = _three(shape) if is_non_linear(tensor) else shape or [1]
    if dims is None or not (shape or batching):
        return None
    return Entry(
        name=tensor.name,
        data_type=TYPES.get(tensor.dtype, ""),
        dims=tuple(dims),
        reshape=None if dims == shape else Reshape(tuple(shape)),
        is_shape_tensor=tensor.shape_tensor,
        is_non_linear_format_io=is_non_linear(tensor),
    )


def _three(shape: list[int]) -> list[int] | None:
    """Return three dims that Triton can reshape to `shape`."""
    dims = [1] * (3 - len(shape)) + shape
    while len(dims) > 3:
        axis = next((a for a in range(len(dims) - 1) if min(dims[a : a + 2]) > 0), None)
        if axis is None:
            return None
        dims[axis : axis + 2] = [dims[axis] * dims[axis + 1]]
    return dims


def string(text: str) -> str:
    """Return a protobuf string that is also inert in a terminal and in a CI log."""

    def escaped(char: str) -> str:
        if char in '"\\':
            return f"\\{char}"
        if char.isprintable() and char != "#":
            return char
        return "".join(f"\\{byte:03o}" for byte in char.encode(errors="replace"))

    return f'"{"".join(map(escaped, text))}"'


def array(values: Iterable[object]) -> str:
    listed = ", ".join(map(str, values))
    return f"[ {listed} ]" if listed else "[ ]"


def shape_fields(entry: Entry) -> list[str]:
    reshape = [] if entry.reshape is None else [f"reshape: {{ shape: {array(entry.shape)} }}"]
    return [f"dims: {array(entry.dims)}", *reshape]


def fields(entry: Entry) -> list[str]:
    written = [f"name: {string(entry.name)}"]
    if entry.data_type:
        written.append(f"data_type: {entry.data_type}")
    flags = (
        name for name in ("is_shape_tensor", "is_non_linear_format_io") if getattr(entry, name)
    )
    return [*written, *shape_fields(entry), *(f"{flag}: true" for flag in flags)]


def group_text(profiles: Iterable[int]) -> str:
    return f"instance_group [ {{ profile: {array(string(str(p)) for p in profiles)} }} ]"


def described(tensor: TensorContract) -> str:
    return f"{tensor.mode.lower()} {quote(tensor.name)}"
