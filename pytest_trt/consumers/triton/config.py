"""The part of Triton's model configuration that is judged, under protobuf's names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct, field

from pytest_trt.consumers.source import Place, Source
from pytest_trt.facts.findings import Finding

NO_TYPE = "TYPE_INVALID"

# Where, what is wrong, and the remedy.
Faults = Iterator[tuple[Place, str, str]]


class Reshape(Struct, frozen=True):
    shape: tuple[int, ...] = ()


class Entry(Struct, frozen=True):
    """An `input` or an `output`."""

    name: str = ""
    data_type: str = NO_TYPE
    dims: tuple[int, ...] = ()
    reshape: Reshape | None = None
    format: str = "FORMAT_NONE"
    is_shape_tensor: bool = False
    is_non_linear_format_io: bool = False
    allow_ragged_batch: bool = False
    optional: bool = False
    label_filename: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        """What Triton compares with the engine."""
        return self.dims if self.reshape is None else self.reshape.shape


class BatchInput(Struct, frozen=True):
    kind: str = "BATCH_ELEMENT_COUNT"
    target_name: tuple[str, ...] = ()
    data_type: str = NO_TYPE
    source_input: tuple[str, ...] = ()


class BatchOutput(Struct, frozen=True):
    kind: str = "BATCH_SCATTER_WITH_INPUT_SHAPE"
    target_name: tuple[str, ...] = ()
    source_input: tuple[str, ...] = ()


class Control(Struct, frozen=True):
    kind: str = "CONTROL_SEQUENCE_START"
    int32_false_true: tuple[int, ...] = ()
    fp32_false_true: tuple[float, ...] = ()
    bool_false_true: tuple[bool, ...] = ()
    data_type: str = NO_TYPE

    @property
    def is_id(self) -> bool:
        return self.kind == "CONTROL_SEQUENCE_CORRID"

    @property
    def values(self) -> dict[str, tuple[object, ...]]:
        """The lists of false and true that are given, by the data type that they imply."""
        lists: dict[str, tuple[object, ...]] = {
            "TYPE_INT32": self.int32_false_true,
            "TYPE_FP32": self.fp32_false_true,
            "TYPE_BOOL": self.bool_false_true,
        }
        return {data_type: pair for data_type, pair in lists.items() if pair}


class ControlInput(Struct, frozen=True):
    name: str = ""
    control: tuple[Control, ...] = ()


class InitialState(Struct, frozen=True):
    name: str = ""
    data_type: str = NO_TYPE
    dims: tuple[int, ...] = ()
    zero_data: bool | None = None
    data_file: str | None = None


class State(Struct, frozen=True):
    input_name: str = ""
    output_name: str = ""
    data_type: str = NO_TYPE
    dims: tuple[int, ...] = ()
    initial_state: tuple[InitialState, ...] = ()


class QueuePolicy(Struct, frozen=True):
    timeout_action: str | int = "REJECT"
    default_timeout_microseconds: int = 0


class Batcher(Struct, frozen=True):
    preferred_batch_size: tuple[int, ...] = ()
    preserve_ordering: bool = False
    priority_levels: int = 0
    default_priority_level: int = 0
    default_queue_policy: QueuePolicy = QueuePolicy()
    priority_queue_policy: dict[int, QueuePolicy] = field(default_factory=dict)


class Direct(Struct, frozen=True):
    minimum_slot_utilization: float = 0


class SequenceBatching(Struct, frozen=True):
    control_input: tuple[ControlInput, ...] = ()
    state: tuple[State, ...] = ()
    oldest: Batcher | None = None
    direct: Direct = Direct()


class InstanceGroup(Struct, frozen=True):
    kind: str = "KIND_AUTO"
    count: int = 0
    gpus: tuple[int, ...] = ()
    profile: tuple[str, ...] = ()
    passive: bool = False
    secondary_devices: tuple[object, ...] = ()


class GraphShape(Struct, frozen=True):
    dim: tuple[int, ...] = ()


class GraphSpec(Struct, frozen=True):
    batch_size: int = 0
    input: dict[str, GraphShape] = field(default_factory=dict)
    graph_lower_bound: GraphSpec | None = None


class Cuda(Struct, frozen=True):
    graphs: bool = False
    graph_spec: tuple[GraphSpec, ...] = ()


class Optimization(Struct, frozen=True):
    cuda: Cuda = Cuda()


class Versions(Struct, frozen=True):
    num_versions: int = 0
    versions: tuple[int, ...] = ()


class VersionPolicy(Struct, frozen=True):
    """With neither field, every version is loaded."""

    latest: Versions | None = None
    specific: Versions | None = None

    def select(self, folders: Iterable[int]) -> list[int]:
        """Return the versions that it loads, of those that have a folder."""
        present = sorted(folders)
        if self.specific is not None:
            wanted = set(self.specific.versions)
            return [version for version in present if version in wanted]
        if self.latest is not None:
            return present[max(len(present) - self.latest.num_versions, 0) :]
        return present

    def allows(self, version: int) -> bool:
        """Return whether it loads the version, if the right folders are there."""
        if self.specific is not None:
            return version in self.specific.versions
        return version >= 0 and not self.is_empty

    @property
    def is_empty(self) -> bool:
        """Whether it selects no version, whichever there are."""
        if self.specific is not None:
            return max(self.specific.versions, default=-1) < 0
        return self.latest is not None and not self.latest.num_versions


class Parameter(Struct, frozen=True):
    string_value: str = ""


class WarmupInput(Struct, frozen=True):
    data_type: str = NO_TYPE
    dims: tuple[int, ...] = ()
    zero_data: bool | None = None
    random_data: bool | None = None
    input_data_file: str | None = None


class Warmup(Struct, frozen=True):
    name: str = ""
    batch_size: int = 0
    inputs: dict[str, WarmupInput] = field(default_factory=dict)


class Cache(Struct, frozen=True):
    enable: bool = False


class Transactions(Struct, frozen=True):
    decoupled: bool = False


class Agent(Struct, frozen=True):
    name: str = ""


class Agents(Struct, frozen=True):
    agents: tuple[Agent, ...] = ()


class Step(Struct, frozen=True):
    model_name: str = ""
    model_version: int = 0
    input_map: dict[str, str] = field(default_factory=dict)
    output_map: dict[str, str] = field(default_factory=dict)


class Ensemble(Struct, frozen=True):
    step: tuple[Step, ...] = ()


class Config(Struct, frozen=True):
    name: str = ""
    platform: str = ""
    backend: str = ""
    runtime: str = ""
    version_policy: VersionPolicy = VersionPolicy(latest=Versions(num_versions=1))
    max_batch_size: int = 0
    input: tuple[Entry, ...] = ()
    output: tuple[Entry, ...] = ()
    batch_input: tuple[BatchInput, ...] = ()
    batch_output: tuple[BatchOutput, ...] = ()
    optimization: Optimization | None = None
    dynamic_batching: Batcher | None = None
    sequence_batching: SequenceBatching | None = None
    ensemble_scheduling: Ensemble | None = None
    instance_group: tuple[InstanceGroup, ...] = ()
    default_model_filename: str = ""
    cc_model_filenames: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    metric_tags: dict[str, str] = field(default_factory=dict)
    model_warmup: tuple[Warmup, ...] = ()
    response_cache: Cache = Cache()
    model_transaction_policy: Transactions = Transactions()
    model_repository_agents: Agents | None = None

    @property
    def cuda(self) -> Cuda:
        return (self.optimization or Optimization()).cuda

    @property
    def steps(self) -> tuple[Step, ...]:
        return (self.ensemble_scheduling or Ensemble()).step

    @property
    def instances_on_a_gpu(self) -> int:
        """The most instances that run on one GPU. A group that lists no GPU is on every one."""
        groups = [group for group in self.instance_group if not group.passive]
        return max(
            sum(max(group.count, 1) for group in groups if gpu in (group.gpus or (gpu,))) or 1
            for gpu in {0, *(gpu for group in groups for gpu in group.gpus)}
        )

    @property
    def is_ensemble(self) -> bool:
        """Whether it is meant as one, even if Triton would refuse it."""
        return self.platform == "ensemble" or self.ensemble_scheduling is not None

    @property
    def sequence(self) -> SequenceBatching:
        return self.sequence_batching or SequenceBatching()

    @property
    def is_for_another_backend(self) -> bool:
        """Swapping the backend's and the platform's name still means TensorRT, and is refused."""
        return (self.backend or self.platform).lower() not in ("", "tensorrt", "tensorrt_plan")

    def parameter(self, key: str) -> str:
        return self.parameters.get(key, Parameter()).string_value

    def enables(self, key: str) -> bool:
        return self.parameter(key).lower() in ("true", "1")


@dataclass(frozen=True)
class Document:
    """A config as it was read. `notes` are about its text."""

    config: Config
    source: Source
    notes: tuple[Finding, ...] = ()
