"""Wrap the methods of a TensorRT module, and note each build with the plan that it gives.

Every call reaches TensorRT as it was made, and TensorRT's own objects come back.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from .asked import AskedOfConfig, AskedOfNetwork, is_as_parsed, outline
from .journal import Journal, fingerprint, new_id
from .models import ParsedModels
from .names import UsedNames
from .plugins import note_plugin


class Recording:
    """Each `_after` method gets a call's result, and then its arguments under TensorRT's names."""

    def __init__(self, trt: Any, journal: Journal) -> None:
        self._trt, self._journal, self._models = trt, journal, ParsedModels(journal)
        # By TensorRT's object: what was asked of it, or the network or build that it belongs to.
        self._of: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._builds: dict[tuple[int, int], str] = {}
        self._network = AskedOfNetwork(False)  # The latest. A layer does not tell its network.

    def install(self) -> None:
        wrap = self._wrap
        wrap("Builder.create_network", self._after_network)
        wrap("Builder.create_builder_config", self._after_config)
        wrap("Builder.build_serialized_network", self._after_plan)
        wrap("Builder.build_engine Builder.build_engine_with_config", self._after_engine)
        wrap("IBuilderConfig.__setattr__", lambda _, config, *given: self._of[config].set(*given))
        wrap("IBuilderConfig.reset", lambda _, config: self._after_config(config))
        wrap("IBuilderConfig.set_memory_pool_limit", self._after_pool)
        wrap("IBuilderConfig.set_preview_feature", self._after_feature)
        wrap("IBuilderConfig.add_optimization_profile", self._after_profile)
        wrap(
            "IOptimizationProfile.set_shape IOptimizationProfile.set_shape_input", self._after_shape
        )
        wrap("ILayer.__setattr__", self._after_layer_setting)
        wrap("ILayer.reset_precision", lambda _, layer: self._network.precisions.pop(layer.name, 0))
        wrap("ILayer.set_output_type", self._after_output_type)
        wrap("OnnxParser.__init__", self._after_parser)
        wrap("OnnxParser.parse_model_proto", lambda _, parser: self._after_parsing(parser))
        wrap("IPluginRegistry.load_library", self._after_library)
        wrap("Runtime.deserialize_cuda_engine", self._after_loading)
        wrap("ICudaEngine.serialize ICudaEngine.serialize_with_config", self._after_serializing)
        for name in (
            "parse",
            "parse_from_file",
            "parse_with_weight_descriptors",
            "load_model_proto",
        ):
            if hasattr(self._trt.OnnxParser, name):
                setattr(self._trt.OnnxParser, name, self._keeping_the_model(name))
        UsedNames(self._journal, vars(self._trt).get("_known_names")).watch(self._trt)
        sys.addaudithook(self._models.audit)

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        """A fault of ours must not end the build. It is reported afterwards."""
        try:
            yield
        except Exception as error:
            self._journal.note("fault", error=f"{type(error).__name__}: {error}")

    def _wrap(self, methods: str, after: Callable[..., object]) -> None:
        def wrapped(method: Any) -> Any:
            def call(*arguments: Any, **keywords: Any) -> Any:
                result = method(*arguments, **keywords)
                with self._harmless():
                    after(result, *arguments, **keywords)
                return result

            return call

        for owner, _, name in (each.partition(".") for each in methods.split()):
            if method := getattr(kind := getattr(self._trt, owner), name, None):
                setattr(kind, name, wrapped(method))

    def _keeping_the_model(self, name: str) -> Callable[..., Any]:
        """The model is copied while the parser reads it."""
        parse, models = getattr(self._trt.OnnxParser, name), self._models

        def call(parser: Any, model: Any, *more: Any, **keywords: Any) -> Any:
            finish: Callable[[], Any] = dict
            with self._harmless():
                path = (*more, keywords.get("path"))[0]
                is_file = name == "parse_from_file"
                finish = models.keep_file(model) if is_file else models.keep_bytes(model, path)
            try:
                return parse(parser, model, *more, **keywords)
            finally:
                with self._harmless():
                    self._of[self._of[parser]].onnx = finish()
                    self._after_parsing(parser)

        return call

    def _after_network(self, network: Any, builder: Any, flags: int = 0) -> None:
        strong = self._trt.NetworkDefinitionCreationFlag.__members__.get("STRONGLY_TYPED")
        is_strong = strong is not None and bool(int(flags) >> int(strong) & 1)
        self._of[network] = self._network = AskedOfNetwork(is_strong)

    def _after_config(self, config: Any, builder: Any = None) -> None:
        self._of[config] = AskedOfConfig(config.get_tactic_sources())

    def _after_pool(self, _: None, config: Any, pool: Any, pool_size: int) -> None:
        self._of[config].pools[pool.name] = int(pool_size)

    def _after_feature(self, _: None, config: Any, feature: Any, enable: bool) -> None:
        self._of[config].features[feature.name] = bool(enable)

    def _after_profile(self, index: int, config: Any, profile: Any) -> None:
        if index >= 0:  # Its shapes may be set later.
            self._of[config].profiles.append(self._of.setdefault(profile, {}))

    def _after_shape(self, _: None, profile: Any, input: str, min: Any, opt: Any, max: Any) -> None:
        points = {"min": min, "opt": opt, "max": max}
        self._of.setdefault(profile, {})[input] = {k: list(map(int, v)) for k, v in points.items()}

    def _after_layer_setting(self, _: None, layer: Any, name: str, value: Any) -> None:
        if name == "precision":
            self._network.precisions[layer.name] = value.name

    def _after_output_type(self, _: None, layer: Any, index: int, dtype: Any) -> None:
        self._network.output_types.setdefault(layer.name, {})[index] = dtype.name

    def _after_parser(self, _: None, parser: Any, network: Any, logger: Any = None) -> None:
        self._of[parser] = network

    def _after_library(self, _: object, registry: Any, plugin_path: str) -> None:
        note_plugin(self._journal, plugin_path)

    def _after_parsing(self, parser: Any) -> None:
        network = self._of[parser]
        self._of[network].parsed = outline(self._trt, network)

    def _after_plan(self, plan: Any, builder: Any, network: Any, config: Any, *more: Any) -> None:
        if plan is not None:
            self._note_plan(plan[0] if more else plan, self._note_build(network, config))

    def _after_engine(self, engine: Any, builder: Any, network: Any, config: Any) -> None:
        if engine is not None:
            self._of[engine] = self._note_build(network, config)

    def _after_loading(self, engine: Any, runtime: Any, *given: Any, **named: Any) -> None:
        """An engine that is loaded and serialized again need not give the same bytes."""
        with contextlib.suppress(TypeError, KeyError):  # It may come from a stream, or not load.
            self._of[engine] = self._builds[fingerprint(*given, *named.values())]

    def _after_serializing(self, plan: Any, engine: Any, *more: Any, **named: Any) -> None:
        if plan is not None and engine in self._of:
            self._note_plan(plan, self._of[engine])

    def _note_plan(self, plan: Any, build: str) -> None:
        known_by = fingerprint(plan)
        self._builds[known_by] = build
        self._journal.note("plan", build=build, fingerprint=known_by)

    def _note_build(self, network: Any, config: Any) -> str:
        of_network, of_config, id = self._of[network], self._of[config], new_id()
        now = outline(self._trt, network)
        is_model = bool(of_network.parsed) and is_as_parsed(of_network.parsed, now)
        options = {**of_config.options(self._trt, config), **of_network.options()}
        build = {"id": id, "options": options, "profiles": of_config.profiles, "network": now}
        build.update(parsed=of_network.parsed, onnx=of_network.onnx, is_model=is_model)
        self._journal.note("build", **build, calibrator=of_config.calibrator, process=os.getpid())
        if self._journal.stands_in_for and not is_model:
            _in_a_fork(functools.partial(self._note_bindings, network, id, of_config.profiles))
        return id

    def _note_bindings(self, network: Any, build: str, profiles: list[Any]) -> None:
        """With no GPU and no model to read, only the network tells the bindings."""
        try:
            from pytest_trt.recorder.network_bindings import read_bindings
        except ImportError:
            self._journal.note("lacking", python=sys.executable)
            return
        found = read_bindings(getattr(network, "_real", network), profiles)
        self._journal.note("bindings", build=build, found=found)


def _in_a_fork(work: Callable[[], None]) -> None:
    """Reading a network alters it, and the script may go on to use it."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        work()
    finally:
        os._exit(0)
