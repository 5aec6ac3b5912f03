"""`diff` and `--trt-against` find the same changes to Triton and nvinfer configs."""

from pathlib import Path

import pytest
from support.contracts import engine, output, saved, tensor

RULE, CONFIG = "served-contract-changed", "models/m/config.pbtxt"
TRITON = 'backend: "tensorrt" max_batch_size: 32\n'
LABELLED = TRITON + 'output { name: "y" label_filename: "labels.txt" }'


def changes(verdict):
    return [
        f["change"] for f in verdict.data["findings"] if (f["rule"], f["level"]) == (RULE, "error")
    ]


@pytest.fixture
def judged(history, command):
    """Release some files, and change them. Return what the gate finds, which `diff` must too."""

    def judge(settings, old, new, *select):
        history.write("pytest-trt.toml", settings)
        history.engine("models/m/1/model.plan" if select else "m.engine")
        for name, text in old.items():
            history.write(name, text)
        history.release(*select)
        for name in old.keys() - new.keys():
            history.git("rm", name)
        for name, text in new.items():
            history.write(name, text)
        found = changes(history.judge(*select))
        assert changes(command("diff", "git:HEAD", "trt-snapshots/m.json")) == found
        history.git("add", "-A"), history.git("commit", "--allow-empty", "-m", "new")
        verdict = command("diff", "git:HEAD~", "git:HEAD")
        assert changes(verdict) == found
        assert (verdict.data["bump"] == "major") == bool(found)
        return found

    return judge


def policy(text):
    kind, _, numbers = text.partition(" ")
    inner = {"latest": f"num_versions: {numbers}", "specific": f"versions: [{numbers}]", "all": ""}
    return TRITON + (f"version_policy {{ {kind} {{ {inner[kind]} }} }}" if text else "")


@pytest.mark.parametrize(
    ("old", "had", "new", "has", "lost"),
    [
        ("all", "12", "", "12", "versions: [1, 2] -> [2]"),
        ("latest 2", "12", "latest 1", "12", "versions: [1, 2] -> [2]"),
        ("latest 2", "12", "latest 1", "123", "versions: [1, 2] -> [3]"),
        ("specific 1,2", "12", "specific 2", "12", "versions: [1, 2] -> [2]"),
        ("specific 1", "1", "", "12", "versions: [1] -> [2]"),
        ("all", "12", "all", "2", "versions: [1, 2] -> [2]"),
        ("", "12", "", "1", "versions: [2] -> [1]"),
        ("all", "", "latest 3", "", "version_policy: all -> latest 3"),
        ("specific 1,2", "", "specific 2", "", "version_policy: specific [1, 2] -> specific [2]"),
        ("latest 2", "", "", "", "version_policy: latest 2 -> latest 1"),
        ("", "", "specific 1", "", "version_policy: latest 1 -> specific [1]"),
        ("", "1", "", "12", None),
        ("", "1", "", "2", None),
        ("", "12", "", "2", None),
        ("", "12", "specific 2", "12", None),
        ("all", "1", "latest 1", "1", None),
        ("specific 1,3", "1", "specific 1", "1", None),
        ("specific 1", "", "all", "", None),
    ],
)
def test_tritons_versions(judged, old, had, new, has, lost):
    before, after = (
        {CONFIG: policy(text), **{f"models/m/{version}/.gitkeep": "" for version in folders}}
        for text, folders in ((old, had), (new, has))
    )
    assert judged('models.m.triton = "models/m"', before, after) == [lost] * bool(lost)


def test_a_repository_that_no_setting_names(judged):
    old = {CONFIG: TRITON}
    new = old | {CONFIG: TRITON.replace("32", "2")}
    assert judged("", old, new, "--trt-engine=models") == ["max_batch_size: 32 -> 2"]


def test_a_config_that_gains_its_setting_as_it_changes(history):
    history.engine(), history.write(CONFIG, TRITON), history.release()
    history.write("pytest-trt.toml", 'models.m.triton = "models/m"')
    history.write(CONFIG, TRITON.replace("32", "2"))
    assert changes(history.judge()) == ["max_batch_size: 32 -> 2"]


def test_the_versions_of_an_ensemble_that_runs_another(judged):
    def ensemble(model, more=""):
        step = f'step {{ model_name: "{model}" model_version: -1 }}'
        return f'platform: "ensemble" ensemble_scheduling {{ {step} }} {more}'

    outer = "models/outer/config.pbtxt"
    new = {CONFIG: TRITON, "models/e/config.pbtxt": ensemble("m"), outer: ensemble("e")}
    old = new | {outer: ensemble("e", "version_policy { all {} }")}
    found = judged('models.m.triton = "models/m"', old, new)
    assert found == ["outer, version_policy: all -> latest 1"]


@pytest.mark.parametrize(
    ("key", "old", "new", "change"),
    [
        ("triton", "a\nb\n", "a\n\nb\n", "1: b -> '', 2: (none) -> b"),
        ("triton", "a\nb\n", "a;b\n", "0: a -> 'a;b', 1: b -> (none)"),
        ("triton", "a\nb", "a\r\nb", r"0: a -> 'a\r'"),
        ("triton", "a\nb", "\ufeffa\nb", r"0: a -> '\ufeffa'"),
        ("triton", "\ufeffa\r\nb\r\n", "a\nb\n\n", None),
        ("deepstream", "a\nb\n", "a\n\nb\n", None),
        ("deepstream", "a\r\nb", "a\r\n\r\nb", "1: b -> '', 2: (none) -> b"),
        ("deepstream", "a\nb\n", "a;b\n", "1: b -> (none)"),
    ],
)
def test_a_label_file(judged, key, old, new, change):
    text = LABELLED if key == "triton" else "[property]\nbatch-size=1\nlabelfile-path=labels.txt"
    before, after = ({"c.txt": text, "labels.txt": labels} for labels in (old, new))
    found = judged(f'models.m.{key} = "c.txt"', before, after)
    assert found == [f"labels, {change}"] * bool(change)


@pytest.fixture
def labelled(history):
    history.engine(), history.write("c.txt", LABELLED)
    history.write("pytest-trt.toml", 'models.m.triton = "c.txt"')
    return history


def test_line_ends_that_only_the_checkout_has(labelled):
    labelled.write(".gitattributes", "labels.txt text eol=crlf")
    labelled.write("labels.txt", "a\r\nb\r\n"), labelled.release()
    assert labelled.judge().errors == []


def test_a_link_that_leads_to_other_labels(labelled):
    labelled.write("one.txt", "a\nb"), labelled.write("two.txt", "b\na")
    (link := Path("labels.txt")).symlink_to("one.txt")
    labelled.release()
    link.unlink(), link.symlink_to("two.txt")
    assert changes(labelled.judge()) == ["labels, 0: a -> b, 1: b -> a"]


def test_labels_that_git_lacks(labelled, command):
    labelled.write(".gitignore", "labels.txt"), labelled.write("labels.txt", "a\nb")
    labelled.release()
    assert labelled.judge().errors == ["served-contract-unverified"]
    verdict = command("diff", "git:HEAD", ".")
    assert verdict.errors == ["served-contract-unverified"]
    assert verdict.data["bump"] == "none"


def test_an_output_that_loses_its_labels(judged):
    old = {"c.txt": LABELLED, "labels.txt": "a\nb"}
    found = judged('models.m.triton = "c.txt"', old, old | {"c.txt": TRITON})
    assert found == ["labels, 2 class names -> none"]


def test_new_class_names_hide_no_blank_line(labelled):
    labelled.write("pytest-trt.toml", '[models.m]\ntriton = "c.txt"\nlabels = "labels.txt"')
    labelled.write("labels.txt", "a\nb"), labelled.release()
    labelled.write("labels.txt", "a\nc")
    assert changes(labelled.judge()) == []
    labelled.write("labels.txt", "\na\nc")
    assert changes(labelled.judge()) == ["labels, 0: a -> '', 1: b -> a, 2: (none) -> c"]


def nvinfer(settings):
    return "[property]\nmodel-engine-file=m.engine\n" + settings.replace(" ", "\n")


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("net-scale-factor=0.0039", "", "net-scale-factor: 0.0039 -> 1"),
        ("offsets=1;2;3", "offsets=3;2;1", "offsets: 1;2;3 -> 3;2;1"),
        ("", "model-color-format=1", "model-color-format: 0 -> 1"),
        ("network-mode=0", "network-mode=2", "network-mode: 0 -> 2"),
        ("maintain-aspect-ratio=1", "", "maintain-aspect-ratio: 1 -> 0"),
        ("", "mean-file=mean.ppm", "mean-file: none -> mean.ppm"),
        ("layer-device-precision=a:fp32:gpu", "", "layer-device-precision: a:fp32:gpu -> none"),
        ("is-classifier=1", "", "network-type: 1 -> 0"),
        ("output-tensor-meta=1", "", "output-tensor-meta: 1 -> 0"),
        ("net-scale-factor=0.0039215697906911373", "net-scale-factor=3.92156e-3", None),
        (
            "offsets=1;2;3 maintain-aspect-ratio=1",
            "offsets=1.0;2.0;3.0; maintain-aspect-ratio=true",
            None,
        ),
        ("", "net-scale-factor=1.0 offsets=0;0;0 network-mode=0 scaling-filter=6", None),
        ("is-classifier=1", "network-type=1 output-tensor-meta=1", None),
        ("", "symmetric-padding=1 int8-calib-file=a.cache interval=2", None),
        ("input-tensor-from-meta=1", "input-tensor-from-meta=1 net-scale-factor=2", None),
    ],
)
def test_nvinfers_settings(judged, old, new, change):
    found = judged(
        'models.m.deepstream = "c.txt"', {"c.txt": nvinfer(old)}, {"c.txt": nvinfer(new)}
    )
    assert found == [change] * bool(change)


@pytest.mark.parametrize(("content", "count"), [("1", 0), ("2", 1)])
def test_a_calibration_file_is_compared_by_content(judged, content, count):
    old = {"c.txt": nvinfer("network-mode=1 int8-calib-file=a"), "a": "1"}
    new = {"c.txt": nvinfer("network-mode=1 int8-calib-file=b"), "b": content}
    found = judged('models.m.deepstream = "c.txt"', old, new)
    assert [change.partition(":")[0] for change in found] == ["int8-calib-file"] * count


@pytest.fixture
def checkouts(pytester, command):
    def diff(*sides):
        for folder, (name, text, sizes) in zip(("old", "new"), sides, strict=True):
            contract = engine(tensor("x", sizes), output("y", "1 3"))
            saved(contract, pytester.path / folder / "trt-snapshots/m.json")
            Path(folder, name).write_text(text)
            Path(folder, "pytest-trt.toml").write_text(f'models.m.deepstream = "{name}"')
        return command("diff", "old", "new")

    return diff


def test_two_checkouts_with_a_key_file_and_yaml(checkouts):
    yaml = "property:\n  net-scale-factor: 0.50\n  network-mode: 2\n  infer-dims: 3;8;8"
    old = ("c.txt", nvinfer("net-scale-factor=.5"), "1 3 8 8")
    assert changes(checkouts(old, ("c.yml", yaml, "1 3 8 8"))) == ["network-mode: 0 -> 2"]


@pytest.mark.parametrize(
    ("sizes", "found"), [("1 3 8..16..32 8", ["infer-dims: 3;8;8 -> 3;16;8"]), ("1 3 16 8", [])]
)
def test_frames_are_scaled_to_the_opt_shape(checkouts, sizes, found):
    old = ("c.txt", nvinfer(""), "1 3 8..8..32 8")
    assert changes(checkouts(old, ("c.txt", nvinfer(""), sizes))) == found


def test_a_damaged_config_gives_no_bump(checkouts):
    verdict = checkouts(("c.txt", nvinfer(""), "1 3"), ("c.txt", "[", "1 3"))
    assert verdict.status == 2
    assert "bump" not in verdict.data
