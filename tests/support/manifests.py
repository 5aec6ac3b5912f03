"""Manifests made to order, and a machine to verify them on."""

import contextlib

import pytest
from msgspec.structs import replace

from pytest_trt import verification
from pytest_trt.facts.captured import Device
from pytest_trt.facts.manifest import InstalledTensorRT, ThisMachine
from pytest_trt.files import manifests
from support.plans import ROOT, plan_bytes

STORED = ROOT / "tests/stored/manifest-1"
H200 = Device("NVIDIA H200", "9.0", 132, 140 << 30, "13.0")


def manifest(**changes):
    """Return the stored one, of a ReLU from 8.5.3.1. A dict changes some keys of a section."""
    whole = manifests.read(STORED / "m.manifest.json", "")
    parts = {k: replace(getattr(whole, k), **v) for k, v in changes.items() if isinstance(v, dict)}
    return replace(whole, **changes | parts)


def ship(engine, body=b"one", to=None, **changes):
    """Write an engine, and a manifest that says it has passed."""
    engine.parent.mkdir(parents=True, exist_ok=True)
    engine.write_bytes(plan_bytes("8.5.3.1", body=body))
    path = engine.with_name(f"{to or engine.stem}.manifest.json")
    path.write_bytes(
        manifests.dumps(manifest(engine=manifests.hashed(engine, md5=True), **changes))
    )
    return path


def lfs_pointer(file):
    content = manifests.hashed(file)
    spec = "version https://git-lfs.github.com/spec/v1"
    return f"{spec}\noid sha256:{content.sha256}\nsize {content.size}\n"


def dvc_pointer(file, major=3):
    content = manifests.hashed(file, md5=True)
    kind = "  hash: md5\n" if major == 3 else ""
    return f"outs:\n- md5: {content.md5}\n  size: {content.size}\n{kind}  path: {file.name}\n"


@pytest.fixture
def this_machine(monkeypatch):
    """Give `verify` the machine that the stored manifest passed on, or another."""

    def become(module="tensorrt", version="8.5.3.1", device=H200):
        found = (InstalledTensorRT(module, version),) if module else ()
        machine = ThisMachine("linux-x86_64", found, device, "the driver sees no GPU")
        survey = contextlib.nullcontext(lambda: machine)
        monkeypatch.setattr(verification, "surveying", lambda libraries: survey)

    become()
    return become
