"""Assertions about bindings. Each takes a binding report, an engine or a context."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from pytest_trt.facts.bindings import NUMPY_NAMES, BindingReport, TensorBinding
from pytest_trt.facts.context import Readiness
from pytest_trt.facts.text import dims, quote
from pytest_trt.rules.needs import judge_accepts
from pytest_trt.runtime.engine import Context, Engine

__tracebackhide__ = True

Subject = BindingReport | Engine | Context
Tensors = Mapping[str, tuple[object, Sequence[int]]]


def _report(subject: Subject) -> BindingReport:
    if isinstance(subject, Context):
        return subject.binding_report()
    return subject.bindings if isinstance(subject, Engine) else subject


def assert_ready(subject: Subject | Readiness) -> None:
    """Assert that a context can be enqueued, or say what each tensor lacks.

    >>> trt_context.bind(images=batch)
    >>> assert_ready(trt_context)
    """
    readiness = subject if isinstance(subject, Readiness) else _report(subject).readiness
    if readiness is None:
        raise AssertionError("Only a context can be ready: pass trt_context, after its bind().")
    if not readiness.is_ready:
        lines = (*readiness.problems, *readiness.errors)
        raise AssertionError(
            "\n  ".join((f"Profile {readiness.profile_index} is not ready:", *lines))
        )


def assert_bindings(
    subject: Subject, *, inputs: Tensors | None = None, outputs: Tensors | None = None
) -> None:
    """Assert that these are all the inputs or outputs, in this order, with these types and shapes.

    >>> assert_bindings(trt_binding_report, inputs={"images": ("float32", [-1, 3, 224, 224])})
    """
    if inputs is None and outputs is None:
        raise TypeError("assert_bindings() needs inputs=, outputs= or both")
    report = _report(subject)
    expected: list[str] = []
    actual: list[str] = []
    sides: list[tuple[str, Tensors | None, Sequence[TensorBinding]]] = [
        ("input", inputs, report.inputs),
        ("output", outputs, report.outputs),
    ]
    for mode, wanted, tensors in sides:
        if wanted is not None:
            if not isinstance(wanted, Mapping) or not all(
                _is_pair(spec) for spec in wanted.values()
            ):
                raise TypeError(
                    f'{mode}s= takes {{name: (dtype, shape)}}, as in {{"x": ("float32", [-1, 3])}}'
                )
            expected += (_row(mode, name, *spec) for name, spec in wanted.items())
            actual += (_row(mode, tensor.name, tensor.dtype, tensor.shape) for tensor in tensors)
    if expected != actual:
        diff = (line for line in difflib.ndiff(expected, actual) if not line.startswith("?"))
        raise AssertionError("\n  ".join(("The bindings differ (- expected, + actual):", *diff)))


def _is_shape(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(size, Integral) for size in value)


def _is_pair(spec: object) -> bool:
    return isinstance(spec, list | tuple) and len(spec) == 2 and isinstance(spec[1], list | tuple)


def _row(mode: str, name: str, dtype: object, shape: Sequence[object]) -> str:
    # TensorRT's enum and NumPy's dtype have a `name`; NumPy's scalar types have a `__name__`.
    spelled = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
    return f"{mode} {quote(name)} {NUMPY_NAMES.get(spelled.upper(), spelled.lower())} {dims(shape)}"


def assert_accepts(
    subject: Subject,
    shapes: Mapping[str, Sequence[int]] | None = None,
    /,
    *,
    profile: int | None = None,
    **named: Sequence[int],
) -> None:
    """Assert that one profile, or the given one, takes these shapes (a shape tensor's values).

    >>> assert_accepts(trt_binding_report, images=[8, 3, 224, 224])
    """
    request = {**(shapes or {}), **named}
    if not request or not all(map(_is_shape, request.values())):
        raise TypeError(
            "assert_accepts() takes shapes as whole numbers, as in images=[8, 3, 64, 64]"
        )
    report = _report(subject)
    if profile is None:
        for finding in judge_accepts(report.contract, [request]):
            raise AssertionError(finding.message)
    elif refusal := report.for_profile(profile).contract.refusal(request, profile):
        raise AssertionError(f"{refusal[1]}.")


def assert_matches_schema(
    subject: Subject | Any, schema: Mapping[str, Any] | str | os.PathLike[str]
) -> None:
    """Assert that a record's JSON fits your JSON Schema, given as a mapping or a file.

    >>> assert_matches_schema(trt_binding_report, "schemas/serving.json")
    """
    import jsonschema
    import referencing

    if not isinstance(schema, Mapping):
        try:
            schema = dict(json.loads(Path(schema).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{schema} is not a JSON Schema: {error}") from None
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise ValueError(f"The schema is invalid at {error.json_path}: {error.message}") from None
    document = (_report(subject) if isinstance(subject, Engine | Context) else subject).to_dict()
    # With a registry of our own, a $ref is never fetched from the network.
    validator = kind(schema, registry=referencing.Registry())
    lines = [
        f"{error.json_path}{_owner(document, list(error.absolute_path))}: {_brief(error)}"
        for error in validator.iter_errors(document)
    ]
    if lines:
        raise AssertionError("\n  ".join(("The record does not fit the schema:", *lines)))


def _owner(document: Any, path: list[Any]) -> str:
    if len(path) > 1 and path[0] == "tensors":
        return f" ({quote(document['tensors'][path[1]]['name'])})"
    return ""


def _brief(error: Any) -> str:
    """Return the error's message, unless it would repeat a whole object of the record."""
    if len(error.message) <= 200:
        return str(error.message)
    return f"does not satisfy {json.dumps({error.validator: error.validator_value})}"
