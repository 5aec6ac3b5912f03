"""Reading plans out of other files. No TensorRT is needed."""

import gzip
import os
import pickle
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wrapping
from support.plans import plan_bytes
from support.replay import stand_in
from support.wrapping import engine_entries, module_state

from pytest_trt import wrappers
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.wrapped import Claims, Wrapped
from pytest_trt.wrappers import DAMAGED, archives, pickles, plans_in

# Over one chunk, with every byte value, so that text of several bytes a character is cut.
LARGE = plan_bytes(body=bytes(range(256)) * 5000)
SMALL = plan_bytes("8.6.1.6")
TORCH = [
    wrapping.torchscript,
    lambda *engines: wrapping.torchscript(*engines, member="constants.pkl"),
    wrapping.exported_2_5,
    wrapping.exported_2_13,
    wrapping.for_windows,
]


def read(folder, data, name="m.ts"):
    (path := folder / f"{os.urandom(4).hex()}-{name}").write_bytes(data)
    return plans_in(path)


def contents(folder, plans):
    return [plan.extract(folder / "out").read_bytes() for plan in plans]


def refusal(folder, data):
    (plan,) = read(folder, data)
    with pytest.raises(Blocked, match="wrapper-invalid") as raised:
        plan.extract(folder / "out")
    return raised.value.finding.message


@pytest.mark.parametrize("wrap", TORCH)
def test_each_layout_of_torch_tensorrt(tmp_path, wrap):
    second = engine_entries(SMALL, "a%größe", "b", "8%6", "1", "windows_x86_64")
    plans = read(tmp_path, wrap(engine_entries(LARGE), second))
    assert contents(tmp_path, plans) == [LARGE, SMALL]
    assert [plan.part for plan in plans] == [0, 1]
    assert plans[1].claims == Claims(
        ("a", "größe"),
        ("b",),
        compute_capability="8.6",
        hardware_compatible=True,
        platform="windows-x86_64",
    )


@pytest.mark.parametrize("entries", [engine_entries(SMALL)[:4], engine_entries(SMALL, "", "")[:6]])
def test_an_old_archive_names_no_bindings(tmp_path, entries):
    (plan,) = read(tmp_path, wrapping.torchscript(entries))
    assert (plan.claims, plan.parts) == (Claims(compute_capability="9.0"), 1)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5, "no zip"])
def test_each_layout_of_torch2trt(tmp_path, protocol):
    state = module_state(LARGE, "backbone.") | module_state(SMALL, "head.", ["a", "b"])
    nested = {"epoch": 3, "model": state}
    old = protocol == "no zip"
    data = wrapping.old_state_dict(nested) if old else wrapping.state_dict(nested, protocol)
    plans = read(tmp_path, data)
    assert contents(tmp_path, plans) == [LARGE, SMALL]
    assert plans[1].claims == Claims(("a", "b"), ("y",))


@pytest.mark.parametrize("engine", [bytearray(), None])
def test_a_module_with_no_plan_is_not_overlooked(tmp_path, engine):
    state = module_state(SMALL, "a.") | module_state(b"", "b.") | {"b.engine": engine}
    assert contents(tmp_path, read(tmp_path, wrapping.state_dict(state))) == [SMALL, b""]


def test_nothing_in_a_pickle_is_called(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    plans = read(tmp_path, wrapping.state_dict({"trap": Trap(), **module_state(SMALL)}))
    assert (contents(tmp_path, plans), (tmp_path / "called").exists()) == ([SMALL], False)


def test_an_archive_without_checksums(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "crc32", lambda *arguments: 0)
        data = wrapping.state_dict(module_state(LARGE))
    assert contents(tmp_path, read(tmp_path, data)) == [LARGE]


@pytest.mark.parametrize(
    "data",
    [
        SMALL,
        b"export const answer = 42;",
        wrapping.state_dict(
            {
                "engine": "onnx",
                "input_names": [],
                "output_names": [],
                "weights": [1.5, {2}, (), None],
            }
        ),
        wrapping.archive({"model.engine": SMALL}),
        wrapping.ep_context(SMALL, source="QNNExecutionProvider"),
        wrapping.ep_context(SMALL).replace(b"EPContext", b"OtherNode")[:-20],
    ],
)
def test_a_file_that_wraps_no_plan(tmp_path, data):
    assert read(tmp_path, data) == ()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-100],
        lambda data: data.replace(b"ZnRyd", b"ZnRye"),
        lambda data: data.replace(b"ZnRyd", b"ZnRyd\r"),
    ],
)
@pytest.mark.parametrize("wrap", TORCH)
def test_a_damaged_archive(tmp_path, wrap, damage):
    assert "damaged" in refusal(tmp_path, damage(wrap(engine_entries(LARGE))))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_any_pickle_gives_plans_or_a_finding(tmp_path_factory, edits):
    data = bytearray(pickle.dumps([module_state(b"plan"), engine_entries(b"plan")], 4))
    for position, byte in edits:
        data[position % len(data)] = byte
    plans = read(tmp_path_factory.getbasetemp(), wrapping.archive({"m/data.pkl": bytes(data)}))
    assert {plan.wrapper for plan in plans} <= {
        DAMAGED,
        "a torch2trt file",
        "a Torch-TensorRT archive",
    }


@pytest.mark.parametrize("inside", [False, True])
def test_an_archive_that_unpacks_past_the_limit(tmp_path, monkeypatch, inside):
    monkeypatch.setattr(archives, "MAX_GROWTH", 1 << 20)
    data = wrapping.archive({"m/data.pkl": bytes(2 << 20)}, zipfile.ZIP_DEFLATED)
    data = wrapping.archive({"serialized_constants.pt": data}) if inside else data
    assert "more than its size, the limit" in refusal(tmp_path, data)


def test_the_other_limits(tmp_path, monkeypatch):
    many = {f"{index}/data.pkl": b"N." for index in range(archives.MAX_PARTS + 1)}
    assert "over 1,000 pickles" in refusal(tmp_path, wrapping.archive(many))
    monkeypatch.setattr(pickles, "MAX_OPCODES", 100)
    assert "over 100 opcodes" in refusal(tmp_path, wrapping.state_dict(list(range(100))))


def test_an_ep_context_model_with_a_plan_inside_and_one_beside_it(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/größe 1.engine").write_bytes(SMALL)
    data = wrapping.ep_context(
        LARGE,
        "cache/größe 1.engine",
        signature="(int64[1,N] x) => (float16[N] y)",
        hardware_architecture="120",
        ep_sdk_version="101601",
        source="NvTensorRTRTXExecutionProvider",
    )
    plans = read(tmp_path, data, "m.onnx")
    assert contents(tmp_path, plans) == [LARGE, SMALL]
    assert plans[0].claims == Claims(
        inputs=("x",),
        outputs=("y",),
        spare_inputs=True,
        dtypes={"x": ("INT64", "INT32"), "y": ("HALF",)},
        shapes={"x": (1, -1)},
        compute_capability="12.0",
        tensorrt="10.16",
    )


@pytest.mark.parametrize(
    ("location", "rule"),
    [
        ("gone.engine", "engine-missing"),
        ("../m.engine", "wrapper-invalid"),
        ("/m", "wrapper-invalid"),
    ],
)
def test_a_plan_that_onnx_runtime_would_not_find(tmp_path, location, rule):
    (plan,) = read(tmp_path, wrapping.ep_context(location))
    with pytest.raises(Blocked, match=rule):
        plan.extract(tmp_path / "out")


def test_a_new_kind_of_source(pytester, gate, monkeypatch):
    def read(path):
        def extract(target):
            target.write_bytes(gzip.decompress(path.read_bytes()))
            return target

        return [Wrapped("a gzip archive", extract)]

    gzipped = wrappers.WrapperKind((".gz",), (b"\x1f\x8b",), read)
    monkeypatch.setattr(wrappers, "KINDS", [*wrappers.KINDS, gzipped])
    plan = stand_in(pytester.path / "plan", "relu").read_bytes()
    (pytester.mkdir("engines") / "m.gz").write_bytes(gzip.compress(plan))
    verdict = gate("--trt-engine=engines", "--trt-update", replay=True)
    assert (verdict.data["verdict"], len(verdict.ids("passed"))) == ("passed", 7)
