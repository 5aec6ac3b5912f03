"""Record and replay the builder's choices, by whichever means a TensorRT has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast, final

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.tactics import Tactic, TacticRecord, tactic_id
from pytest_trt.files.tactics import from_log, io_format, write_tactics
from pytest_trt.runtime import api
from pytest_trt.runtime.host import Host
from pytest_trt.runtime.timing_cache import TimingCache

__tracebackhide__ = True


def _tactic(context: api.IAlgorithmContext_selector, algorithm: api.IAlgorithm_selector) -> Tactic:
    tensors = map(algorithm.get_algorithm_io_info, range(context.num_inputs + context.num_outputs))
    variant = algorithm.algorithm_variant
    formats = tuple(io_format(io.dtype.name, io.strides) for io in tensors)
    return Tactic(tactic_id(variant.tactic), None, variant.implementation, formats)


@final
class TacticRecorder:
    """An algorithm selector's two callbacks. With `replay`, it allows only the recorded choices."""

    def __init__(self, path: Path | None = None, replay: TacticRecord | None = None) -> None:
        self._path = path
        self._choices: list[tuple[str, Tactic]] = []
        self._allowed: dict[str, list[Tactic]] = defaultdict(list)
        for name, tactic in (replay.layers if replay else {}).items():
            self._allowed[re.sub(r" #\d+$", "", name)].append(tactic)

    @property
    def path(self) -> Path | None:
        """The file that the choices are written to as they are reported."""
        return self._path

    @property
    def record(self) -> TacticRecord:
        return TacticRecord.of("selector", self._choices)

    def select_algorithms(
        self, context: api.IAlgorithmContext_selector, choices: Sequence[api.IAlgorithm_selector]
    ) -> list[int]:
        allowed = self._allowed.get(context.name, ())
        recorded = [
            i for i, choice in enumerate(choices) if allowed and _tactic(context, choice) in allowed
        ]
        return recorded or list(range(len(choices)))

    def report_algorithms(
        self,
        contexts: Sequence[api.IAlgorithmContext_selector],
        choices: Sequence[api.IAlgorithm_selector],
    ) -> None:
        self._choices += ((c.name, _tactic(c, a)) for c, a in zip(contexts, choices, strict=True))
        if self._path is not None:
            write_tactics(self._path, self.record)

    def selector(self, trt: api.Module) -> object:
        """Return the IAlgorithmSelector to put in `config.algorithm_selector`."""
        callbacks = {
            "select_algorithms": staticmethod(self.select_algorithms),
            "report_algorithms": staticmethod(self.report_algorithms),
        }
        base = cast(api.Module_selector, trt).IAlgorithmSelector
        return type("Selector", (base,), callbacks)()


def build_recording(
    host: Host,
    config: api.IBuilderConfig,
    replay: TacticRecord | None,
    build: Callable[[], memoryview],
) -> tuple[memoryview, TacticRecord]:
    """Return the plan that `build` gives, and its tactics. Every layer is timed again."""
    method = host.release.tactic_method
    if replay is not None and replay.method != method:
        raise UsageError(
            f"These tactics are from the {replay.method}, and {host.release.library} replays only "
            f"those from the {method}. Record them again with it."
        )
    flags = host.trt.BuilderFlag.__members__
    if method == "selector":
        recorder = TacticRecorder(replay=replay)
        cast(api.IBuilderConfig_selector, config).algorithm_selector = recorder.selector(host.trt)
        config.set_flag(flags["DISABLE_TIMING_CACHE"])
        return build(), recorder.record
    config.set_flag(flags["EDITABLE_TIMING_CACHE"])
    cache = TimingCache(host)
    cache.attach(config)
    with host.log.transcript() as lines:
        plan = build()
    chosen = from_log(line for message in lines for line in message.splitlines())
    # Only a key that is in the cache can be updated, so a replay builds, edits and builds again.
    recorded = {tactic.key: tactic for tactic in (replay.layers.values() if replay else ())}
    pinned = {
        name: wanted
        for name, tactic in chosen.layers.items()
        if (wanted := recorded.get(tactic.key))
        and wanted.id != tactic.id
        and wanted.id
        and wanted.key
        if cache.update(bytes.fromhex(wanted.key[2:]), int(wanted.id, 16))
    }
    return (build() if pinned else plan), TacticRecord(1, "timing-cache", chosen.layers | pinned)


def unrecorded_convolutions(
    network: api.INetworkDefinition, record: TacticRecord | None
) -> tuple[str, ...]:
    """Return the convolutions that a record from the editable timing cache does not name.

    Its log covers the operators of TensorRT's Myelin compiler, and convolutions are seldom those.
    """
    if record is None or record.method != "timing-cache":
        return ()
    named = {part for name in record.layers for part in re.split(r" \+ | #|_myl", name)}
    layers = map(network.get_layer, range(network.num_layers))
    convolutions = (layer.name for layer in layers if layer.type.name.endswith("CONVOLUTION"))
    return tuple(name for name in convolutions if name not in named)
