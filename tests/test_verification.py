"""`pytest-trt verify` and `pytest_trt.verify`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.manifests import lfs_pointer, manifest, ship

import pytest_trt
from pytest_trt.files import manifests, snapshots

pytestmark = pytest.mark.usefixtures("this_machine")
ENGINE = Path("m.engine")


@pytest.fixture
def verify(command):
    ship(ENGINE)

    def run(*options, engine=ENGINE):
        verdict = command("verify", engine, *options)
        return verdict.status, verdict.errors

    return run


def file(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content)
    return manifests.hashed(Path(name))


def test_it_says_what_it_has_found_right(verify, command):
    verdict = command("verify", ENGINE, text=True)
    assert verdict.status == 0
    assert verdict.output.splitlines() == [
        "m.engine is the engine that passed as m.",
        "It ran on NVIDIA H200, with tensorrt 8.5.3.1.",
        "This machine suits it: tensorrt 8.5.3.1, NVIDIA H200 (compute capability 9.0), "
        "linux-x86_64.",
    ]


class TestTheBytes:
    def test_one_other_byte(self, verify):
        ENGINE.write_bytes(ENGINE.read_bytes()[:-1] + b"!")
        assert verify() == (1, ["manifest-mismatch"])

    def test_another_models_engine_under_this_name(self, verify):
        ship(Path("other.engine"), b"two", model="other")
        shutil.move("other.engine", ENGINE)
        assert verify() == (1, ["manifest-mismatch"])

    def test_a_pointer_that_was_not_pulled(self, verify):
        ENGINE.write_text(lfs_pointer(ENGINE))
        assert verify() == (1, ["file-lfs-pointer"])

    def test_a_renamed_engine_and_a_link_to_it(self, verify):
        ENGINE.rename("model.plan")
        Path("links").mkdir()
        Path("links/current").symlink_to("../model.plan")
        assert verify(engine="model.plan") == (0, [])
        assert verify(engine="links/current") == (0, [])

    @pytest.mark.parametrize(
        ("engine", "rule"),
        [
            ("absent.engine", "file-unreadable"),
            (".", "file-unreadable"),
            ("m.manifest.json", "usage-error"),
            ("s3://bucket/m.engine", "usage-error"),
        ],
    )
    def test_what_is_no_engine(self, verify, engine, rule):
        assert verify(engine=engine) == (2, [rule])

    def test_a_manifest_that_is_damaged_or_gone(self, verify):
        Path("m.manifest.json").write_text("{")
        assert verify() == (2, ["manifest-invalid"])
        Path("m.manifest.json").unlink()
        assert verify() == (2, ["manifest-missing"])


class TestTheMachine:
    def test_another_tensorrt(self, verify, this_machine):
        this_machine(version="10.3.0.26")
        assert verify() == (1, ["version-mismatch"])
        assert verify("--tensorrt=8.5.3") == (0, [])
        assert verify("--tensorrt=8") == (2, ["usage-error"])

    def test_no_tensorrt(self, verify, this_machine):
        this_machine(module=None)
        assert verify() == (2, ["tensorrt-missing"])

    def test_no_gpu(self, verify, this_machine):
        this_machine(device=None)
        assert verify() == (2, ["gpu-missing"])
        assert verify("--gpu=optional") == (0, [])

    def test_a_fault_is_one_on_any_machine(self, verify, this_machine):
        this_machine(module=None, device=None)
        ship(ENGINE, ran_on=None)
        assert verify() == (1, ["engine-not-run"])


def test_a_stale_engine(verify):
    ship(ENGINE, onnx=(file("m.onnx", "graph"), file("weights.bin", "1")))
    assert verify("--onnx=m.onnx") == (0, [])
    file("weights.bin", "2")
    assert verify("--onnx=m.onnx") == (1, ["engine-stale"])
    Path("weights.bin").unlink()
    assert verify("--onnx=m.onnx") == (2, ["file-unreadable"])
    file("m.onnx", "another graph")
    assert verify("--onnx=m.onnx") == (1, ["engine-stale"])


def test_plugins(verify, monkeypatch):
    ship(ENGINE, plugins=(file("lib/libmine.so", "code"),))
    assert verify() == (2, ["plugin-unverified"])
    assert verify("--plugin=lib/libmine.so") == (0, [])
    monkeypatch.setenv("LD_LIBRARY_PATH", "lib")
    assert verify() == (0, [])
    file("new/libmine.so", "other code")
    assert verify("--plugin=new/libmine.so") == (1, ["plugin-changed"])
    file("new/librenamed.so", "other code")
    assert verify("--plugin=new/librenamed.so") == (2, ["plugin-unverified"])


def test_the_plugin_beside_the_engine_does_not_hide_the_loaders(verify, monkeypatch):
    ship(ENGINE, plugins=(file("libmine.so", "code"),))
    monkeypatch.setenv("LD_LIBRARY_PATH", "lib")
    file("lib/libmine.so", "code")
    assert "The plugin lib/libmine.so is the one" in str(pytest_trt.verify(ENGINE))
    file("lib/libmine.so", "other code")
    assert verify() == (1, ["plugin-changed"])


def test_arguments_of_other_types(verify):
    assert pytest_trt.verify(ENGINE, plugins=None)
    assert pytest_trt.verify(ENGINE, tensorrt=10.8).status == 2


def test_it_neither_says_passed_nor_delete_where_that_is_wrong(verify):
    ship(ENGINE, ran_on=None)
    assert str(pytest_trt.verify(ENGINE)).startswith("m.engine is the engine that was saved as m.")
    ship(ENGINE)
    assert "Give a whole snapshot" in str(pytest_trt.verify(ENGINE, snapshot=ENGINE))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[4, 3]", "[3, 3]", (0, [])),
        ("[4, 3]", "[8, 3]", (1, ["profile-narrowed"])),
        ('"y"', '"scores"', (1, ["tensor-renamed"])),
        ("{},", '{"flags": ["+FP16"]},', (0, [])),
        ("{},", '{"flags": ["+REFIT"]},', (1, ["capability-lost"])),
        ("{},", "", (2, ["snapshot-invalid"])),
    ],
)
def test_a_caller_in_a_repository_with_no_gpu(verify, this_machine, old, new, expected):
    this_machine(module=None, device=None)
    file("caller.json", snapshots.dumps(manifest().contract).replace(old, new))
    assert verify("--snapshot=caller.json", "--gpu=optional") == expected


def test_the_function_is_false_for_a_fault(verify):
    result = pytest_trt.verify("not-built-yet.engine")
    assert not result
    assert "not-built-yet.engine cannot be read" in str(result)


def test_it_leaves_nothing_in_the_applications_process(verify):
    program = """if True:
        import sys, pytest_trt
        print(pytest_trt.verify("m.engine", gpu="optional").verified[0], *sys.modules)
        print(open("/proc/self/maps").read())
    """
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.startswith("m.engine is the engine that passed")
    assert {"pytest", "numpy", "cuda", "tensorrt", "tensorrt_rtx"} & set(output.split()) == set()
    assert [name for name in ("libcuda", "libnvinfer", "libtensorrt") if name in output] == []
