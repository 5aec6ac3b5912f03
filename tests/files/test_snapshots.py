import json
import os
from operator import attrgetter

import pytest
from support import replay, zoo
from support.replay import stand_in

from pytest_trt.files import snapshots

CONTRACT = replay.reply("two-profiles", "load").bindings.contract
TEXT = snapshots.dumps(CONTRACT)
UPDATE = ("--trt-engine=m.engine", "--trt-update")


@pytest.fixture
def stored(pytester):
    stand_in(pytester.path / "m.engine", "two-profiles")
    return pytester.mkdir("trt-snapshots") / "m.json"


@pytest.mark.parametrize("name", zoo.HEALTHY)
def test_a_snapshot_survives_being_stored(name):
    contract = replay.reply(name, "load").bindings.contract
    assert snapshots.loads(snapshots.dumps(contract).encode(), "") == contract


def test_a_shape_is_one_line():
    assert '      "shape": [-1, 3],\n' in TEXT
    assert '          "max": [16, 3]\n' in TEXT


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(json.loads(TEXT), sort_keys=True).encode(),
    ],
    ids=["crlf-bom", "utf-16", "one-line"],
)
def test_as_editors_save_it(gate, stored, data):
    stored.write_bytes(data)
    assert gate("--trt-engine=m.engine", replay=True).data["verdict"] == "passed"
    assert gate(*UPDATE, replay=True).data["updates"] == []
    assert stored.read_bytes() == data


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        ('"format_version": 1', '"format_version": 2, "novel": 1', "line 2: has format 2"),
        ('      "dtype"', '<<<<<<< HEAD\n      "dtype"', "line 8: has a merge-conflict marker"),
        ('"FLOAT",', '"FLOAT"', "line 9: is not JSON"),
        ('"FLOAT"', '"float 32"', "line 8: x has the dtype 'float 32', which is not known"),
        ('"FLOAT",', '"FLOAT", "dtype": "HALF",', "has the key dtype twice in x"),
        ('"location"', '"locatoin"', "line 6: is not a valid snapshot"),
        ("[-1, 3]", "[-2, 3]", "line 9: is not a valid snapshot"),
        ("[-1, 3]", '["unknown", 3]', "line 9: x is an input"),
        ("[16, 3]", "[4, 3]", "line 20: x needs min <= opt <= max (profile 1)"),
        ("[16, 3]", "[16]", "line 20: x needs 2 numbers"),
        ("[16, 3]", "[16, 4]", "line 20: x has a range that its shape does not allow"),
        ('"profile_count": 2', '"profile_count": 3', "line 9: x lists 2 profiles and needs 3"),
        ('"LINEAR"', '["LINEAR"]', "line 12: x needs one format"),
        ('"name": "y"', '"name": "x"', "line 27: x is listed twice"),
        pytest.param(TEXT, "", "line 1: is not JSON", id="empty"),
        pytest.param(TEXT, "[]", "is not a valid snapshot", id="array"),
        pytest.param(TEXT, "[" * 200_000, "nested", id="deep"),
        pytest.param(TEXT, "version https://git-lfs.github.com/spec/v1", "LFS pointer", id="lfs"),
    ],
)
def test_nonsense_is_named_with_its_place_and_never_overwritten(
    gate, command, stored, was, now, words
):
    text = TEXT.replace(was, now, 1)
    stored.write_text(text)
    verdict = gate(*UPDATE, replay=True)
    assert verdict.errors == ["snapshot-invalid"]
    message = verdict.finding("snapshot-invalid")["message"]
    assert message.startswith("trt-snapshots/m.json")
    assert words in message
    assert stored.read_text() == text
    assert command("diff", stored, stored).status == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_line_is_found_in_any_order_of_keys(sort_keys, encoding):
    document = json.loads(TEXT)
    document["tensors"][0]["name"] = '{"name": \\'
    text = json.dumps(document, indent=2, sort_keys=sort_keys)
    lines = snapshots.Lines(text.encode(encoding))

    def having(key):
        return [n for n, line in enumerate(text.split("\n"), 1) if line.strip().startswith(key)]

    for key in ("dtype", "name", "shape"):
        assert [lines.at(tensor, key) for tensor in (0, 1)] == having(f'"{key}"')
    assert [lines.at(0, "max", profile) for profile in (0, 1)] == having('"max"')[:2]
    assert [lines.at(None, "profile_count")] == having('"profile_count"')


def test_the_last_of_many_keys_is_repeated():
    keys = ", ".join(f'"k{n}": 1' for n in (*range(20_000), 19_999))
    with pytest.raises(snapshots.SnapshotError, match="has the key k19999 twice"):
        snapshots.loads(f"{{{keys}}}".encode(), "m.json")


def test_an_update_keeps_the_mode_and_the_owner(pytester, gate, stored):
    stored.write_text(TEXT)
    stored.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(stored, 1001, 127)
    stand_in(pytester.path / "m.engine", "relu")
    access = attrgetter("st_mode", "st_uid", "st_gid")
    before = access(stored.stat())
    assert len(gate(*UPDATE, replay=True).data["updates"]) == 1
    assert access(stored.stat()) == before


def test_an_oversized_file_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(snapshots, "MAX_MIB", 1)
    (tmp_path / "m.json").write_text(TEXT + " " * (1 << 20))
    with pytest.raises(snapshots.SnapshotError, match="the limit"):
        snapshots.read(tmp_path / "m.json", "m.json")


def test_a_full_disk_leaves_the_old_snapshot(pytester, gate, stored, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    stored.write_text(TEXT)
    stand_in(pytester.path / "m.engine", "relu")
    monkeypatch.setattr(os, "fsync", full)
    result = pytester.runpytest("-p", "support.replay", *UPDATE)
    result.stdout.fnmatch_lines(["m: snapshot-not-written (error)", "*No space left*"])
    assert (list(stored.parent.iterdir()), stored.read_text()) == ([stored], TEXT)


def test_a_run_killed_while_writing_leaves_the_old_snapshot(pytester, gate, stored):
    stored.write_text(TEXT)
    stand_in(pytester.path / "m.engine", "relu")
    conftest = pytester.makeconftest(
        "import os\nos.fsync = lambda descriptor: os.kill(os.getpid(), 9)"
    )
    assert gate(*UPDATE, replay=True, isolated=True).status == -9
    assert stored.read_text() == TEXT
    conftest.unlink()
    verdict = gate(*UPDATE, replay=True)
    assert (verdict.status, verdict.rules()) == (0, [])


def test_obsolete_snapshots_are_listed_and_kept(pytester, gate, stored):
    for name in ("retired", "configured"):
        stored.with_stem(name).write_text(TEXT)
    (pytester.path / "pytest-trt.toml").write_text('models.configured.engine = "c.plan"')
    message = gate(*UPDATE, replay=True).finding("snapshot-obsolete")["message"]
    assert ("retired.json" in message, "configured.json" in message) == (True, False)
    assert len(list(stored.parent.iterdir())) == 3
