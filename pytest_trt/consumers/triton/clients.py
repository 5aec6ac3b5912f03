"""What a Triton model's clients can send and get, and how a config's change takes from that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from pytest_trt.consumers.source import CHANGED, Place, Source
from pytest_trt.consumers.triton.completion import Completion
from pytest_trt.consumers.triton.config import Config, Document, Entry
from pytest_trt.consumers.triton.entries import agree
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Point, Request, Shapes, Snapshot, TensorContract
from pytest_trt.facts.text import dims, named_dims, quote
from pytest_trt.rules.contract.pairing import pair_tensors

_Named = TypeVar("_Named", Entry, TensorContract)


class Setting(NamedTuple):
    """A key of the config or, with `tensor`, of that tensor's entry."""

    key: str
    tensor: str | None = None


@dataclass(frozen=True)
class ClientView:
    """`config` is as auto-complete leaves it. `groups` has the profiles of each instance group."""

    config: Config
    source: Source
    engine: Snapshot | None = None  # An ensemble has none.
    groups: Sequence[tuple[int, ...]] = ((0,),)

    @classmethod
    def of(cls, document: Document, engine: Snapshot, *, auto_complete: bool) -> ClientView:
        completion = Completion(document, engine, auto_complete=auto_complete)
        return cls(completion.config, document.source, engine, completion.groups)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in (*self.config.input, *self.config.output)}

    @cached_property
    def tensors(self) -> dict[str, TensorContract]:
        return {tensor.name: tensor for tensor in self.engine.tensors} if self.engine else {}

    @cached_property
    def limited(self) -> dict[str, TensorContract]:
        """The inputs whose shape in a request has to fit a profile."""
        return {
            entry.name: tensor
            for entry in self.config.input
            if (tensor := self.tensors.get(entry.name))
            and tensor.mode == "INPUT"
            and not (tensor.shape_tensor or entry.allow_ragged_batch)
        }

    @property
    def batch_axes(self) -> int:
        return int(self.config.max_batch_size > 0)

    @property
    def is_decoupled(self) -> bool:
        return self.config.model_transaction_policy.decoupled

    def renamed_as(self, other: ClientView) -> ClientView:
        """Return this view with the names that its tensors have in a later one."""
        if self.engine is None or other.engine is None:
            return self
        later = {was: now.name for was, now in pair_tensors(self.engine, other.engine).items()}

        def rename(items: Sequence[_Named]) -> tuple[_Named, ...]:
            return tuple(replace(item, name=later.get(item.name, item.name)) for item in items)

        config = replace(
            self.config, input=rename(self.config.input), output=rename(self.config.output)
        )
        engine = replace(self.engine, tensors=rename(self.engine.tensors))
        return ClientView(config, self.source, engine, self.groups)

    def shape(self, name: str) -> tuple[int, ...]:
        """Return a tensor's whole shape, as the model's metadata gives it."""
        return (DYNAMIC,) * self.batch_axes + self.entries[name].dims

    def to_engine(self, name: str, sizes: Sequence[int]) -> tuple[int, ...]:
        entry = self.entries[name]
        return self._reshaped(sizes, entry.dims, entry.shape) if entry.reshape else tuple(sizes)

    def to_client(self, name: str, sizes: Sequence[int]) -> tuple[int, ...]:
        entry = self.entries[name]
        return self._reshaped(sizes, entry.shape, entry.dims) if entry.reshape else tuple(sizes)

    def refusals(self, request: Request) -> list[Setting]:
        """Return every setting that refuses some of the inputs of `request`."""
        fitting = {name: sizes for name, sizes in request.items() if agree(self.shape(name), sizes)}
        found = [Setting("dims", name) for name in request if name not in fitting]
        if self.batch_axes and any(
            s[0] > self.config.max_batch_size for s in request.values() if s
        ):
            found.append(Setting("max_batch_size"))
        given = {n: self.to_engine(n, sizes) for n, sizes in fitting.items() if n in self.limited}

        def takes(profile: int) -> bool:
            return all(self.limited[n].range(profile).contains(sizes) for n, sizes in given.items())

        # A request goes to any instance.
        if not all(any(map(takes, group)) for group in self.groups):
            found.append(Setting("instance_group"))
        return found

    def value(self, setting: Setting) -> str:
        if setting.tensor is not None:
            listed = setting.tensor in self.entries
            if listed and setting.key == "data_type":
                return self.entries[setting.tensor].data_type
            return dims(self.shape(setting.tensor)) if listed else "none"
        return {
            "max_batch_size": str(self.config.max_batch_size),
            "instance_group": " and ".join(f"profiles {dims(group)}" for group in self.groups),
            "model_transaction_policy": "decoupled" if self.is_decoupled else "one response",
            "sequence_batching": "off" if self.config.sequence_batching is None else "on",
        }[setting.key]

    def place(self, setting: Setting) -> Place:
        for key, entries in (("input", self.config.input), ("output", self.config.output)):
            for index, entry in enumerate(entries):
                if entry.name == setting.tensor:
                    return key, index, setting.key
        return (setting.key,)

    def corners(self) -> Iterator[tuple[int, Shapes]]:
        """Yield the largest and the smallest request that is served with each profile."""
        points: tuple[Point, ...] = ("max", "min")
        for profile in sorted({profile for group in self.groups for profile in group}):
            for point in points:
                request = self._corner(profile, point)
                if not self.refusals(request):
                    yield profile, request

    def _corner(self, profile: int, point: Point) -> Shapes:
        allowed = {
            name: self.to_client(name, tensor.range(profile).at(point))
            for name, tensor in self.limited.items()
        }
        firsts = [sizes[0] for sizes in allowed.values() if sizes]
        batch = min([self.config.max_batch_size, *firsts]) if point == "max" else max([1, *firsts])
        request = {}
        for entry in self.config.input:
            # Where nothing limits a -1, any two sizes show whether it has become fixed.
            free = (1 + (point == "max"),) * len(entry.dims)
            sizes = allowed[entry.name][self.batch_axes :] if entry.name in allowed else free
            rest = (s if d == DYNAMIC else d for d, s in zip(entry.dims, sizes, strict=False))
            request[entry.name] = (batch,) * self.batch_axes + tuple(rest)
        return request

    def _reshaped(
        self, sizes: Sequence[int], given: Sequence[int], wanted: Sequence[int]
    ) -> tuple[int, ...]:
        """Triton gives each -1 of a reshape the size of the next -1 of the dims."""
        batch, rest = sizes[: self.batch_axes], sizes[self.batch_axes :]
        free = (size for size, dim in zip(rest, given, strict=False) if dim == DYNAMIC)
        return (*batch, *(next(free, 1) if dim == DYNAMIC else dim for dim in wanted))


def judge_served_accepts(view: ClientView, requests: Sequence[Request]) -> Iterator[Finding]:
    """Judge requests that the engine takes, in the engine's shapes."""
    for request in requests:
        sent = {n: view.to_client(n, sizes) for n, sizes in request.items() if n in view.limited}
        other = [
            Setting("dims", n) for n in sent if view.to_engine(n, sent[n]) != tuple(request[n])
        ]
        for setting in (other or view.refusals(sent))[:1]:
            finding = view.source.finding(
                "shape-not-accepted",
                view.place(setting),
                f"Triton refuses {named_dims(request)}, which the engine takes: "
                f"{_subject(setting)} is {view.value(setting)}.",
                "Correct the config, or `accepts`.",
                setting.tensor or next(iter(request)),
            )
            yield replace(finding, witness={name: tuple(s) for name, s in request.items()})


def compare_views(old: ClientView, new: ClientView) -> Iterator[Finding]:
    """Yield what clients lose, other than through changes to the engine, which have their rules."""
    lost: dict[Setting, Shapes | None] = {}
    old = old.renamed_as(new)
    corners = list(old.corners())
    for profile, request in corners:
        for setting in new.refusals(_for_engine(old, new, profile, request)):
            lost.setdefault(setting, request)
        if _loses_batch(old, new, request):
            lost.setdefault(Setting("max_batch_size"), request)
    for setting in _interface_changes(old, new):
        lost.setdefault(setting, corners[0][1] if corners else None)
    outputs = {entry.name for entry in old.config.output}
    for setting, witness in lost.items():
        was, now = old.value(setting), new.value(setting)
        if was == now:  # The engine's profiles have changed.
            continue
        effect = "now gets another response" if setting.tensor in outputs else "will now be refused"
        example = f"\nA request with {named_dims(witness)} worked and {effect}." if witness else ""
        message = f"{_subject(setting)} was {was}, and is {now}.{example}"
        finding = new.source.finding(CHANGED, new.place(setting), message, None, setting.tensor)
        yield replace(finding, witness=witness, change=f"{setting.key}: {was} -> {now}")


def _loses_batch(old: ClientView, new: ClientView, request: Shapes) -> bool:
    """Return whether the new config refuses the request's batch, whatever the inputs now are."""
    if not (old.batch_axes and new.batch_axes and request and new.engine):
        return False
    ranges = (t.range(p) for t in new.limited.values() for p in range(new.engine.profile_count))
    most = max((allowed.max[0] for allowed in ranges if allowed.max), default=0)
    return new.config.max_batch_size < min(next(iter(request.values()))[0], most)


def _subject(setting: Setting) -> str:
    if setting.tensor is None:
        return setting.key
    return f"the {'shape' if setting.key == 'dims' else 'type'} of {quote(setting.tensor)}"


def _for_engine(old: ClientView, new: ClientView, profile: int, request: Shapes) -> Shapes:
    """Return the nearest request that the new engine takes, in the old config's shapes."""
    nearest = {}
    for name, sizes in request.items():
        if name in old.limited and name in new.limited and new.engine:
            allowed = new.limited[name].range(min(profile, new.engine.profile_count - 1))
            given = old.to_engine(name, sizes)
            if len(given) == len(allowed.min):
                bounds = zip(allowed.min, given, allowed.max, strict=True)
                nearest[name] = old.to_client(name, [sorted(each)[1] for each in bounds])
            elif old.entries[name].reshape or new.entries[name].reshape:
                nearest[name] = sizes
        elif name in new.entries and old.tensors.get(name) == new.tensors.get(name):
            nearest[name] = sizes
    return nearest


def _interface_changes(old: ClientView, new: ClientView) -> Iterator[Setting]:
    if old.config.sequence_batching is None and new.config.sequence_batching is not None:
        yield Setting("sequence_batching")  # Every request then needs a sequence id.
    if new.is_decoupled and not old.is_decoupled:
        yield Setting("model_transaction_policy")  # Only a streaming client can call it then.
    required = {entry.name for entry in new.config.input if not entry.optional}
    outputs = {entry.name for entry in old.config.output}
    for name in old.entries | new.entries:
        was, now = old.entries.get(name), new.entries.get(name)
        if (name in old.tensors) != (name in new.tensors):
            continue
        if was is None or now is None:
            yield from [Setting("dims", name)] if was or name in required else []
        elif new.engine is None and was.data_type != now.data_type:
            yield Setting("data_type", name)
        # With no reshape, an output has the engine's shape whatever the config says.
        if was and now and name in outputs and (new.engine is None or was.reshape or now.reshape):
            yield from [] if agree(old.shape(name), new.shape(name)) else [Setting("dims", name)]
