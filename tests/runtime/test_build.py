"""What a build does as trtexec does, beyond the builder's config. No TensorRT here has it all."""

import shutil
import subprocess

import pytest
from support import zoo
from support.machine import needs_rtx

from pytest_trt.facts.base import UsageError
from pytest_trt.facts.build import Recipe
from pytest_trt.runtime import build, host
from pytest_trt.trtexec import parse_flags

pytestmark = needs_rtx
VC_LIBRARY = "/usr/lib/libnvinfer_vc_plugin.so.10"


class Like:
    """An object with some attributes replaced."""

    def __init__(self, real, **replaced):
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name):
        return getattr(self._real, name)


class Registry:
    all_creators = ()

    def __init__(self):
        self.libraries = []

    def load_library(self, path):
        self.libraries.append(path)
        return path

    def deregister_library(self, handle):
        self.libraries.remove(handle)


@pytest.fixture
def rtx():
    return host._host("tensorrt_rtx")


@pytest.mark.parametrize(
    ("line", "embedded", "loaded"),
    [
        ("--vc --setPluginsToSerialize=/own.so", ["/own.so", VC_LIBRARY], [VC_LIBRARY]),
        ("--vc --excludeLeanRuntime", [], [VC_LIBRARY]),
        ("", [], []),
    ],
)
def test_a_version_compatible_plan_embeds_the_parsers_plugins(
    rtx, tmp_path, monkeypatch, line, embedded, loaded
):
    """TensorRT-RTX has no such plans, so the test stops before the builder."""
    registry, builder, parse, asked = Registry(), rtx.create_builder(), build._parse, []

    def parse_with_a_plugin(*arguments):
        return Like(parse(*arguments), get_used_vc_plugin_libraries=lambda: [VC_LIBRARY])

    def serialize(host, builder, network, config, options):
        asked.extend(config.plugins_to_serialize or ())
        raise InterruptedError

    with_registry = Like(builder, get_plugin_registry=lambda: registry)
    monkeypatch.setattr(rtx, "create_builder", lambda: with_registry)
    monkeypatch.setattr(build, "apply_options", lambda *arguments: None)
    monkeypatch.setattr(build, "_parse", parse_with_a_plugin)
    monkeypatch.setattr(build, "_serialize", serialize)
    onnx = zoo.HEALTHY["static"].save(tmp_path / "m.onnx")
    with pytest.raises(InterruptedError):
        build.build(rtx, onnx, Recipe(parse_flags(line)), tmp_path / "m.plan")
    assert sorted(asked) == embedded
    assert registry.libraries == loaded


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_library_is_not_registered_while_a_plan_that_embeds_it_loads(rtx, tmp_path, monkeypatch):
    registry, library = Registry(), tmp_path / "own.so"
    compile = ["cc", "-shared", "-x", "c", "-o", library, "-"]
    subprocess.run(compile, input=b"void getCreators(void) {}", check=True)
    monkeypatch.setattr(rtx.release, "trt", Like(rtx.trt, get_plugin_registry=lambda: registry))
    monkeypatch.setattr(rtx, "_plugins", {})
    monkeypatch.setattr(rtx, "_handles", {})
    rtx.load_plugin(str(library))
    with rtx.without_plugins(["/other.so"]):
        assert registry.libraries == [str(library)]
    with rtx.without_plugins([f"{tmp_path}/./own.so"]):
        assert registry.libraries == []
    assert registry.libraries == [str(library)]


class TestDecomposableAttentions:
    @pytest.fixture
    def network(self, rtx):
        builder, trt = rtx.create_builder(), rtx.trt
        network = builder.create_network(0)
        x = network.add_input("x", trt.float16, (1, 2, 8, 16))
        softmax = trt.AttentionNormalizationOp.SOFTMAX
        attentions = [network.add_attention(x, x, x, softmax, False) for _ in range(2)]
        attentions[0].name, attentions[1].name = "encoder", "decoder"
        yield network, attentions
        del builder

    @pytest.mark.parametrize(
        ("names", "decomposable"),
        [("*", [True, True]), ("'decoder'", [False, True]), ("enc*,other*", [True, False])],
    )
    def test_they_are_chosen_by_name(self, rtx, network, names, decomposable):
        wanted = parse_flags(f"--decomposableAttentions={names}").decomposable_attentions
        rtx.release.decompose_attentions(network[0], wanted)
        assert [attention.decomposable for attention in network[1]] == decomposable

    def test_a_name_that_none_has_is_refused(self, rtx, network):
        with pytest.raises(UsageError, match="attentions are: encoder, decoder"):
            rtx.release.decompose_attentions(network[0], ["head"])
