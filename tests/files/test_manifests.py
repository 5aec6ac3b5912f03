"""Reading manifests, also where a snapshot is expected."""

import json

import pytest
from support.manifests import STORED, manifest, ship

from pytest_trt.files import manifests, snapshots

TEXT = (STORED / "m.manifest.json").read_text()


def test_keys_of_later_releases_are_ignored():
    later = json.loads(TEXT, object_hook=lambda keys: keys and keys | {"added": [1]})
    assert manifests.loads(json.dumps(later).encode(), "") == manifest()


def test_crlf_and_a_byte_order_mark_change_nothing():
    assert manifests.loads(TEXT.replace("\n", "\r\n").encode("utf-8-sig"), "") == manifest()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT.replace('"format_version": 1', '"format_version": 2', 1), "has format 2"),
        (TEXT[:200], "is not JSON"),
        ("[]", "is not a manifest"),
        (TEXT.replace('"m.engine"', '"../m.engine"'), r"engine\.file"),
        (TEXT.replace('"m.onnx"', '"/m.onnx"'), r"onnx\[0\]\.file"),
        (TEXT.replace('"FLOAT"', '"FLOT"'), "FLOT, which is not known"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_refused(text, words):
    with pytest.raises(snapshots.SnapshotError, match=words):
        manifests.loads(text.encode(), "")


class TestInPlaceOfASnapshot:
    @pytest.fixture(autouse=True)
    def _files(self, pytester):
        ship(pytester.path / "new/m.engine")
        wider = snapshots.dumps(manifest().contract).replace("[4, 3]", "[8, 3]")
        (pytester.mkdir("old") / "m.json").write_text(wider)
        (pytester.path / "new/trt-report.json").write_text("{}")

    @pytest.mark.parametrize("sides", [("old/m.json", "new/m.manifest.json"), ("old", "new")])
    def test_diff(self, command, sides):
        verdict = command("diff", *sides)
        assert verdict.errors == ["profile-narrowed"]
        assert verdict.data["bumps"] == {"m": "major"}

    def test_triton(self, pytester, command):
        config = command("triton", "generate", "new/m.manifest.json").data["config"]
        (pytester.mkdir("m") / "config.pbtxt").write_text(config)
        check = ("triton", "check", "m/config.pbtxt", "new/m.manifest.json")
        assert command(*check).status == 0
        ship(pytester.path / "new/m.engine", plan={"rtx": True})
        assert command(*check).errors == ["triton-rtx-plan"]

    def test_deepstream(self, pytester, command):
        (pytester.path / "pgie.txt").write_text("[property]\ngie-unique-id=1\nbatch-size=8\n")
        snapshots.write(pytester.path / "m.json", manifest().contract)
        by_snapshot = command("deepstream", "check", "pgie.txt", "m.json")
        assert by_snapshot.status == 1
        assert command("deepstream", "check", "pgie.txt", "new/m.manifest.json") == by_snapshot

    def test_snapshot_reads_one_and_never_overwrites_one(self, command):
        assert command("snapshot", "new/m.manifest.json", "-o", "m.json").status == 0
        assert command("snapshot", "m.json", "-o", "new/m.manifest.json").status == 2

    def test_one_with_no_contract_is_refused(self, pytester, command):
        ship(pytester.path / "new/m.engine", contract=None)
        assert command("diff", "old/m.json", "new/m.manifest.json").status == 2
