"""Compare outputs at the min, opt and max of the old contract's profiles.

A contract holds an output's sizes only at its own points. Where the new one lacks an old point, as
after a profile was widened, the new model has to be asked.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from functools import cached_property

from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.bindings import Resolved
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, POINTS, Point, Shapes, Snapshot, TensorContract
from pytest_trt.facts.text import dims, named_dims, names, quote
from pytest_trt.rules.contract.pairing import pair_tensors
from pytest_trt.rules.table import RULES

At = tuple[int, Point]
Answers = Mapping[At, Resolved]


class OldPoints:
    """The old contract's points that the new one still takes, and the new outputs there."""

    def __init__(self, old: Snapshot, new: Snapshot, answers: Answers | None = None) -> None:
        self._old, self._new, self._answers = old, new, answers or {}
        self.pairs = pair_tensors(old, new)
        self._inputs = [(t, self.pairs[n]) for n, t in old.inputs.items() if n in self.pairs]
        self._profiles = range(min(old.profile_count, new.profile_count))
        self._listed: dict[At, At] = {}  # The new contract's point with the same inputs.
        self._unlisted: dict[At, Shapes] = {}
        self._match()

    def _match(self) -> None:
        if any(was.shape_tensor != now.shape_tensor for was, now in self._inputs):
            return
        offered = {
            (profile, point): tuple(now.range(profile).at(point) for _, now in self._inputs)
            for profile in range(self._new.profile_count)
            for point in reversed(POINTS)
        }
        places = {sizes: at for at, sizes in reversed(offered.items())}
        elsewhere = {}
        for profile, point in (at for at in offered if at[0] in self._profiles):
            sizes = tuple(was.range(profile).at(point) for was, _ in self._inputs)
            request = list(zip((now for _, now in self._inputs), sizes, strict=True))
            if sizes == offered[profile, point]:
                self._listed[profile, point] = profile, point
            elif sizes in places:
                elsewhere[profile, point] = places[sizes]
            elif all(now.range(profile).contains(each) for now, each in request):
                self._unlisted[profile, point] = {now.name: each for now, each in request}
        self._listed |= elsewhere

    def to_ask(self) -> dict[At, Shapes]:
        """Return the old requests that only the new model can answer, by its inputs' names."""
        return {at: request for at, request in self._unlisted.items() if self._has_worked(at)}

    def _has_worked(self, at: At) -> bool:
        """A point that the old graph could not take has -1 for sizes that other points have."""
        return not any(
            size == DYNAMIC and axis in sized
            for tensor, sized in self._sized_outputs
            for axis, size in enumerate(tensor.range(at[0]).at(at[1]))
        )

    @cached_property
    def _sized_outputs(self) -> list[tuple[TensorContract, set[int]]]:
        return [(tensor, _sized_axes(tensor)) for tensor in self._old.outputs.values()]

    def resized(
        self, was: TensorContract, now: TensorContract, judged: Container[int]
    ) -> Finding | None:
        """Return a finding if an old request gives an output other sizes, on axes not `judged`."""
        if not (was.profiles or now.profiles):
            return None
        sized = _sized_axes(now)
        # Elsewhere -1 means that a size is not known. On these axes, the data now decides it.
        by_data = {a for a, size in enumerate(now.shape) if size == DYNAMIC and a not in sized}
        for (profile, point), after in self._shapes_of(now):
            before = was.range(profile).at(point)
            if any(
                had not in (has, DYNAMIC) and (has != DYNAMIC or axis in by_data)
                for axis, (had, has) in enumerate(zip(before, after, strict=False))
                if axis not in judged
            ):
                rule = RULES["dimension-changed"]
                where = f"{quote(was.name)}, at profile {profile}'s {point}"
                return rule.finding(
                    f"{where}: was {dims(before)}, is {dims(after)}\n{rule.why}",
                    tensor=was.name,
                    witness=self._old.request_at(profile, point),
                    field=point,
                    profile=profile,
                    change=f"profile {profile} at {point}: {dims(before)} -> {dims(after)}",
                )
        return None

    def _shapes_of(self, output: TensorContract) -> Iterator[tuple[At, tuple[int, ...]]]:
        """Yield what the contract lists first, so that a change reads the same with no model."""
        for at, (profile, point) in self._listed.items():
            yield at, output.range(profile).at(point)
        for at, answer in self._answers.items():
            if output.name in answer.outputs:
                sizes = answer.outputs[output.name]
                yield at, tuple(DYNAMIC if size is UNKNOWN else size for size in sizes)

    def refused(self) -> Finding | None:
        """Return a finding if an old request is inside the new profile, and cannot run."""
        for (profile, point), answer in self._answers.items():
            if not answer.taken:
                request = self._old.request_at(profile, point)
                return RULES["profile-narrowed"].finding(
                    f"The model cannot run {named_dims(request)}, though its profile takes that.\n"
                    f"That request was profile {profile}'s {point}, and worked.",
                    remedy="Export the model so that its layers fit these sizes again.",
                    log=answer.log,
                    witness=request,
                    profile=profile,
                    change=f"profile {profile} at {point}: {named_dims(request)} -> refused",
                )
        return None

    def uncompared(self) -> list[str]:
        """Return the gaps: the old points at which dynamic outputs could not be compared."""
        outputs = [
            was.name
            for was in self._old.outputs.values()
            if (now := self.pairs.get(was.name))
            and len(was.shape) == len(now.shape)
            and any(
                DYNAMIC in sizes and axis in _sized_axes(was)
                for axis, sizes in enumerate(zip(was.shape, now.shape, strict=True))
            )
        ]
        if not outputs:
            return []
        every = ((profile, point) for profile in self._profiles for point in reversed(POINTS))
        gone = [at for at in every if at not in self._listed and at not in self._unlisted]
        unasked = [at for at in self.to_ask() if at not in self._answers]
        return [
            f"the sizes of {names(outputs)} at the old {_described(points)}, which {why}"
            for points, why in (
                (unasked, "the new contract does not list"),
                (gone, "the model no longer takes"),
            )
            if points
        ]


def _described(points: list[At]) -> str:
    (profile, point), more = points[0], len(points) - 1
    return f"{point} of profile {profile}" + (f" and {more:,} more" if more else "")


def _sized_axes(tensor: TensorContract) -> set[int]:
    """Return the axes that have a known size at some point."""
    shapes = [each.at(p) for each in tensor.profiles or [tensor.range(0)] for p in POINTS]
    return {axis for shape in shapes for axis, size in enumerate(shape) if size != DYNAMIC}
