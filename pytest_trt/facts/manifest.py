"""The record of an engine that has passed, as stored in `NAME.manifest.json`.

Other machines read it, with other releases of pytest-trt. So unknown keys are ignored, and names of
checks and precisions are plain text. It holds no free text, since that could hold a secret.
"""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta

from pytest_trt.facts.base import Record
from pytest_trt.facts.captured import Device, FileFacts
from pytest_trt.facts.snapshot import Snapshot

# Neither absolute, nor with a part that is "..".
RelativePath = Annotated[str, Meta(pattern=r"^(?!/)(?!(.*/)?\.\.(/|$))[^\x00]+$")]


class Hashed(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=False):
    """A file's content. DVC knows a file by its `md5`, which a plugin lacks."""

    file: RelativePath
    size: int
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
    md5: str | None = None


class PlanNeeds(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=False):
    """What a plan asks of the machine that loads it."""

    tensorrt: str  # The version that built it.
    rtx: bool
    version_compatible: bool  # False also if that is not known.
    hardware_compatibility: str  # NONE, AMPERE_PLUS, SAME_COMPUTE_CAPABILITY or unknown.
    platform: str
    prefix_size: int = 0
    part: int = 0  # Its number,
    parts: int = 1  # among so many plans in the file.

    @property
    def product(self) -> str:
        return "TensorRT-RTX" if self.rtx else "TensorRT"


class RanOn(Record, frozen=True, forbid_unknown_fields=False):
    """The TensorRT and the GPU that ran the engine."""

    module: str
    tensorrt: str
    gpu: str
    compute_capability: str
    multiprocessors: int


class BuiltPrecisions(Record, frozen=True, forbid_unknown_fields=False):
    """The precisions as built. Null is unknown, and so is an empty `layers`."""

    network: str | None  # The coarsest type in the network.
    allowed: tuple[str, ...] | None  # The builder's precision flags, as read back.
    layers: dict[str, int]  # How many layers compute in each.


class Checked(Record, frozen=True, forbid_unknown_fields=False):
    """The names of the model's checks, and the ids of the rules that were waived or lowered."""

    verified: tuple[str, ...] = ()
    partly_verified: tuple[str, ...] = ()
    not_verified: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()


class Manifest(Record, frozen=True, forbid_unknown_fields=False):
    """An engine that has passed the gate. It is not signed: it guards against mistakes."""

    format_version: Literal[1]
    model: str
    engine: Hashed
    companions: tuple[Hashed, ...]  # A wrapper's other files, from the engine's folder.
    onnx: tuple[Hashed, ...]  # The model, and then its external data, from the model's folder.
    plugins: tuple[Hashed, ...]  # The libraries that are not inside the plan.
    plan: PlanNeeds
    ran_on: RanOn | None  # Null if the engine has not run on a GPU.
    precisions: BuiltPrecisions
    checks: Checked
    contract: Snapshot | None  # Null if there was no GPU to read an engine file's bindings.

    def header(self) -> FileFacts:
        """Return what the plan's own header would tell."""
        plan, size = self.plan, self.engine.size
        description = f"a plan built by {plan.product} {plan.tensorrt}, as its manifest says"
        declared = size - plan.prefix_size
        return FileFacts(
            "engine", size, description, plan.tensorrt, plan.rtx, plan.prefix_size, declared
        )


class Pointer(Record, frozen=True):
    """What Git LFS or DVC keeps in a file's place. None is a thing that it does not say."""

    kind: Literal["Git LFS", "DVC"]
    file: str  # The one that holds the pointer.
    size: int | None
    sha256: str | None = None
    md5: str | None = None
    is_dvc2: bool = False  # It turns CRLF into LF before it hashes what looks like text.


class InstalledTensorRT(Record, frozen=True):
    """A TensorRT of this machine: a Python module's name, or a library's, and its version."""

    name: str
    version: str

    @property
    def rtx(self) -> bool:
        return "rtx" in self.name

    @property
    def runtime_only(self) -> bool:
        return "lean" in self.name or "dispatch" in self.name

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class ThisMachine(Record, frozen=True):
    """What `verify` has found out. Without a `device`, `no_device` says why."""

    platform: str
    tensorrt: tuple[InstalledTensorRT, ...]
    device: Device | None
    no_device: str = ""
    is_broken: bool = False  # There is a driver, and it fails.
