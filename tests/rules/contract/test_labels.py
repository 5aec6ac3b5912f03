"""Class names are part of the contract."""

import json

import pytest
from msgspec.structs import replace
from support import zoo
from support.contracts import engine, output, saved, tensor
from support.graphs import with_metadata
from support.plans import with_prefix
from support.replay import stand_in

from pytest_trt.facts.snapshot import Labels
from pytest_trt.files.labels import MAX_CLASSES, read_labels

NAMES = ("person", "traffic light", "vélo")
SWAPPED = (NAMES[1], NAMES[0], NAMES[2])
ONNX = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "--trt-build=--fp16")


@pytest.fixture
def export(pytester):
    def run(names, **more):
        path = zoo.HEALTHY["static"].save(pytester.path / "m.onnx")
        with_metadata(path, **more, **({"names": dict(enumerate(names))} if names else {}))

    return run


def stored(pytester):
    return json.loads((pytester.path / "trt-snapshots/m.json").read_text()).get("labels")


def test_onnx_metadata(pytester, gate, export):
    export(NAMES, date="2026-01-01", version="8.3.0")
    gate(*ONNX, "--trt-update")
    assert stored(pytester) == {"source": "onnx", "names": list(NAMES)}
    export(NAMES, date="2026-02-02", version="8.4.0")
    assert gate(*ONNX).rules() == []
    export(SWAPPED)
    assert "class 0: was person, is 'traffic light'" in gate(*ONNX).output
    for names in (SWAPPED, NAMES[:2], (*NAMES, "dog"), ()):
        export(names)
        assert gate(*ONNX).errors == ["labels-changed"]


def test_new_names_make_the_snapshot_outdated(gate, export):
    export(())
    gate(*ONNX, "--trt-update")
    export(NAMES)
    verdict = gate(*ONNX)
    assert verdict.errors == ["snapshot-outdated"]
    assert "the class names" in verdict.finding("snapshot-outdated")["message"]
    gate(*ONNX, "--trt-update")
    assert gate(*ONNX).rules() == []


def test_an_update_cannot_approve_a_swap(gate, git, export):
    git("init")
    export(NAMES)
    gate(*ONNX, "--trt-update"), git.commit()
    export(SWAPPED)
    gate(*ONNX, "--trt-update")
    verdict = gate(*ONNX, "--trt-against=HEAD")
    assert verdict.errors == ["labels-changed"]
    assert verdict.finding("labels-changed")["change"].startswith("0: person -> 'traffic light', 1")


def test_an_ultralytics_prefix(pytester, gate):
    plan = stand_in(pytester.path / "m.engine", "relu").read_bytes()

    def run(names, *arguments, replay=True):
        metadata = json.dumps({"date": str(arguments), "names": dict(enumerate(names))}).encode()
        (pytester.path / "m.engine").write_bytes(with_prefix(plan, metadata) if names else plan)
        return gate("--trt-engine=m.engine", *arguments, replay=replay)

    run(NAMES, "--trt-update")
    assert stored(pytester) == {"source": "prefix", "names": list(NAMES)}
    assert run(NAMES).errors == []
    for names in (SWAPPED, ()):
        assert run(names).errors == ["labels-changed"]
        assert run(names, "--trt-gpu=optional", replay=False).errors == ["labels-changed"]


def test_a_plan_does_not_lose_the_names_of_its_onnx_model(pytester, gate):
    with_metadata(zoo.relu().save(pytester.path / "m.onnx"), names=list(NAMES))
    gate(*ONNX[:2], f"--trt-build={zoo.BATCH} --fp16", "--trt-update")
    stand_in(pytester.path / "m.engine", "relu")
    verdict = gate("--trt-engine=m.engine", "--trt-update", replay=True)
    assert (verdict.rules(), stored(pytester)["names"]) == ([], list(NAMES))
    assert "the class names" in verdict.gaps["m.engine::contract"]


class TestFile:
    @pytest.fixture
    def write(self, pytester):
        (pytester.path / "pytest-trt.toml").write_text('models.m.labels = "labels.txt"')
        return lambda names: (pytester.path / "labels.txt").write_text("\n".join(names), "utf-8")

    def test_it_is_held_to_the_snapshot(self, pytester, gate, export, write):
        export(()), write(NAMES)
        gate(*ONNX, "--trt-update")
        write(SWAPPED)
        assert gate(*ONNX).errors == ["labels-changed"]
        (pytester.path / "labels.txt").unlink()
        assert gate(*ONNX).errors == ["labels-invalid"]

    def test_one_with_other_words_has_to_be_stored(self, pytester, gate, export):
        export(NAMES)
        gate(*ONNX, "--trt-update")
        (pytester.path / "labels.txt").write_text("Human\nSignal\nBicycle")
        (pytester.path / "pytest-trt.toml").write_text('models.m.labels = "labels.txt"')
        assert gate(*ONNX).errors == ["snapshot-outdated"]

    def test_it_does_not_hide_a_swap_in_the_model(self, gate, export, write):
        export(NAMES), write(NAMES)
        assert gate(*ONNX, "--trt-update").status == 0
        export(SWAPPED)
        assert gate(*ONNX).errors == ["labels-invalid"]

    def test_nor_does_one_that_words_the_names_otherwise(self, gate, export, write):
        export(NAMES), write(("Human", "Signal", "Bicycle"))
        assert gate(*ONNX, "--trt-update").status == 0
        for names in (SWAPPED, ()):
            export(names)
            assert gate(*ONNX).errors == ["labels-changed"]

    @pytest.mark.parametrize(
        ("file", "text"),
        [
            ("a.txt", "\ufeffperson\r\ntraffic light \r\nvélo\r\n\r\n"),
            ("a.names", "person;traffic light;vélo;\n"),
            ("a.JSON", json.dumps(NAMES)),
            ("a.json", json.dumps({"2": NAMES[2], "0": NAMES[0], "1": NAMES[1]})),
            ("config.json", json.dumps({"id2label": dict(enumerate(NAMES)), "size": 3})),
        ],
    )
    def test_as_users_save_it(self, tmp_path, file, text):
        (tmp_path / file).write_bytes(text.encode())
        assert read_labels(tmp_path / file).names == NAMES

    @pytest.mark.parametrize(
        ("file", "data", "words"),
        [
            ("a.txt", b"\n", "no list of names"),
            ("a.txt", "a\nb".encode("utf-16"), "not UTF-8"),
            ("a.txt", b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
            ("a.yaml", b"names: [a]", "YAML"),
            ("a.json", b"[", "not JSON"),
            ("a.json", b'{"99999999999": "a"}', "the limit"),
            ("a.txt", b"a\n" * (MAX_CLASSES + 1), "the limit"),
            ("a.txt", b"a;" * (MAX_CLASSES + 1), "the limit"),
            ("a.json", b"[" + b"1," * MAX_CLASSES + b"1]", "the limit"),
        ],
    )
    def test_a_bad_one(self, tmp_path, file, data, words):
        (tmp_path / file).write_bytes(data)
        with pytest.raises(ValueError, match=words):
            read_labels(tmp_path / file)


@pytest.mark.parametrize(
    ("settings", "labels", "names", "words"),
    [
        ("num-detected-classes=3", "person\ntraffic_light\nVélo\n", NAMES, None),
        ("num-detected-classes=4", "\n".join(NAMES), NAMES, "num-detected-classes=3"),
        ("num-detected-classes=4", "a", (), None),
        ("", "\n".join(SWAPPED), NAMES, "class 0 is 'traffic light' in labels.txt, and person"),
        ("", "\n".join(NAMES[:2]), NAMES, "class 2 is (none)"),
        ("network-type=1", ";".join(NAMES), NAMES, None),
        ("network-type=1", ";".join(SWAPPED), NAMES, "class 0"),
        ("network-type=1", "a;b;c", (), None),
        ("is-classifier=1", "a;b", (), "scores 3 classes, and line 1 of labels.txt has 2 names"),
        ("network-type=1", "a\nb\nc", (), "semicolons"),
        ("network-type=1 parse-classifier-func-name=f", "\n".join(NAMES), NAMES, None),
    ],
)
def test_deepstream(pytester, command, settings, labels, names, words):
    contract = engine(tensor("x", "1 3 32 32"), output("y", "1 3"))
    saved(
        replace(contract, labels=Labels("onnx", names) if names else None), pytester.path / "m.json"
    )
    lines = ["[property]", "onnx-file=m.onnx", "labelfile-path=labels.txt", *settings.split()]
    lines += ["parse-bbox-func-name=Parse", "custom-lib-path=a.so"]
    (pytester.path / "pgie.txt").write_text("\n".join(lines))
    (pytester.path / "labels.txt").write_text(labels, "utf-8")
    verdict = command("deepstream", "check", "pgie.txt", "m.json")
    assert verdict.errors == (["deepstream-labels-mismatch"] if words else [])
    assert not words or words in str(
        list(verdict.finding("deepstream-labels-mismatch").values())
    ).replace("\\", "")
