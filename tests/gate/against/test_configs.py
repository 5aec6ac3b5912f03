"""A Triton or nvinfer config is part of the contract."""

import pytest
from support.contracts import engine, output, tensor

from pytest_trt.consumers.triton.clients import ClientView, compare_views
from pytest_trt.consumers.triton.parse import read

CONFIG, SELECT = "models/m/config.pbtxt", "--trt-engine=models"
RULE = "served-contract-changed"


def config(batch=32, x="dims: [84]", y="dims: [84]", more=""):
    return (
        f'backend: "tensorrt"\nmax_batch_size: {batch}\n'
        f'input {{ name: "x" data_type: TYPE_FP32 {x} }}\n'
        f'output {{ name: "y" data_type: TYPE_FP32 {y} }}\n{more}'
    )


@pytest.fixture
def change(history):
    def judge(old, new, before=None, after=None):
        history.engine("models/m/1/model.plan", **before or {})
        history.write(CONFIG, old) if old else history.write("models/m/1/.gitkeep", "")
        history.release(SELECT)
        history.engine("models/m/1/model.plan", **after or before or {})
        history.write(CONFIG, new) if new else (history.path / CONFIG).unlink()
        return history.judge(SELECT)

    return judge


FOLDED = "dims: [4, 21] reshape { shape: [84] }"
UNBATCHED = config(0, "dims: [-1, 84]", "dims: [-1, 84]")


@pytest.mark.parametrize(
    ("old", "new", "changes", "witness"),
    [
        (config(), config(2), ["max_batch_size: 32 -> 2"], [32, 84]),
        (None, config(2), ["max_batch_size: 32 -> 2"], [32, 84]),
        (UNBATCHED, config(8), ["max_batch_size: 0 -> 8"], [32, 84]),
        (
            UNBATCHED,
            config(0, "dims: [4, 84]", "dims: [-1, 84]"),
            ["dims: [-1, 84] -> [4, 84]"],
            [32, 84],
        ),
        (config(), config(x=FOLDED), ["dims: [-1, 84] -> [-1, 4, 21]"], [32, 84]),
        (config(), config(y=FOLDED), ["dims: [-1, 84] -> [-1, 4, 21]"], [32, 84]),
        (config(8, x=FOLDED), None, ["dims: [-1, 4, 21] -> [-1, 84]"], [8, 4, 21]),
        (
            config(),
            config(2, x=FOLDED),
            ["dims: [-1, 84] -> [-1, 4, 21]", "max_batch_size: 32 -> 2"],
            [32, 84],
        ),
        (config(), config(more="sequence_batching {}"), ["sequence_batching: off -> on"], [32, 84]),
    ],
)
def test_what_clients_lose(history, change, old, new, changes, witness):
    verdict = change(old, new)
    found = [f for f in verdict.data["findings"] if f["level"] == "error"]
    assert [(f["rule"], f["change"]) for f in found] == [(RULE, each) for each in changes]
    assert (found[0]["witness"], found[0]["file"]) == ({"x": witness}, CONFIG)
    history.paste(verdict)
    assert history.judge(SELECT).status == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (config(2), config(32)),
        (config(), UNBATCHED),
        (config(), None),
        (config(), config(more="dynamic_batching {} instance_group { count: 2 }")),
        (config(), config().replace("\n", "\r\n")),
    ],
)
def test_what_they_do_not_notice(change, old, new):
    assert change(old, new).errors == []


def test_a_profile_that_is_no_longer_selected(change):
    engine = {"profiles": [(1, 4), (5, 8), (9, 32)]}
    old, new = (
        config(more=f"instance_group {{ profile: {p} }}") for p in (["0", "1", "2"], ["0", "2"])
    )
    finding = change(old, new, engine).finding(RULE)
    assert finding["change"] == "instance_group: profiles [0, 1, 2] -> profiles [0, 2]"
    assert finding["witness"] == {"x": [8, 84]}


def test_a_config_that_follows_its_engine_needs_no_second_waiver(change):
    new = config(16, "dims: [85]", "dims: [85]")
    verdict = change(config(), new, after={"batch": 16, "width": 85})
    assert verdict.errors == ["dimension-changed", "profile-narrowed"]


def test_the_engines_waiver_does_not_cover_more_than_the_engine_lost(history, change):
    verdict = change(config(), config(2), after={"batch": 16})
    assert sorted(verdict.errors) == ["profile-narrowed", RULE]


def ensemble(batch, first=""):
    step = 'model_name: "m" model_version: -1 output_map { key: "y" value: "y" }'
    step += f' input_map {{ key: "x" value: "{"mid" if first else "x"}" }}'
    steps = f"ensemble_scheduling {{ {first} step {{ {step} }} }}"
    text = config(batch, "dims: [-1]" if first else "dims: [84]", more=steps)
    return text.replace('backend: "tensorrt"', 'platform: "ensemble"')


def changes(verdict):
    return [f["change"] for f in verdict.data["findings"] if f["rule"] == RULE]


def test_a_step_that_refuses_what_its_ensemble_offers(history):
    first = 'step { model_name: "pre" model_version: -1 input_map { key: "x" value: "x" }'
    first += ' output_map { key: "y" value: "mid" } }'
    python = config(x="dims: [-1]").replace("tensorrt", "python")
    history.engine("models/m/1/model.plan"), history.write(CONFIG, config())
    for name, text in (("e", ensemble(32, first)), ("pre", python)):
        history.write(f"models/{name}/1/.gitkeep", "")
        history.write(f"models/{name}/config.pbtxt", text)
    history.release(SELECT)
    history.write("models/pre/config.pbtxt", python.replace("-1", "192"))
    assert changes(history.judge(SELECT)) == ["pre, dims: [-1, -1] -> [-1, 192]"]
    history.git("rm", "-r", "models/e")
    assert changes(history.judge(SELECT)) == ["e, present -> removed"]


def test_a_model_that_is_served_under_another_name(history):
    history.engine(), history.write("models/det/config.pbtxt", config())
    history.write("pytest-trt.toml", 'models.m.triton = "models/det"')
    history.release()
    history.git("mv", "models/det", "models/detector")
    history.write("pytest-trt.toml", 'models.m.triton = "models/detector"')
    assert changes(history.judge()) == ["name: det -> detector"]


def test_a_model_that_becomes_decoupled(change):
    verdict = change(config(), config(more="model_transaction_policy { decoupled: true }"))
    assert changes(verdict) == ["model_transaction_policy: one response -> decoupled"]


@pytest.mark.parametrize("key", ["triton", "deepstream"])
def test_a_consumers_label_file(history, key):
    texts = {
        "triton": config(y='dims: [84] label_filename: "labels.txt"'),
        "deepstream": "[property]\nmodel-engine-file=m.engine\nlabelfile-path=labels.txt",
    }
    history.engine(), history.write("served.txt", texts[key])
    history.write("pytest-trt.toml", f'models.m.{key} = "served.txt"')
    history.write("labels.txt", "cat\ndog\n"), history.release()
    history.write("labels.txt", "cat\ndog")
    assert changes(history.judge()) == []
    history.write("labels.txt", "dog\ncat\n")
    assert changes(history.judge()) == ["labels, 0: cat -> dog, 1: dog -> cat"]
    (history.path / "labels.txt").unlink()
    assert changes(history.judge()) == ["labels, 2 class names -> none"]
    history.write("labels.txt", "dog\ncat\n")
    history.write("pytest-trt.toml", f'[models.m]\n{key} = "served.txt"\nlabels = "labels.txt"')
    assert changes(history.judge()) == ["labels, 0: cat -> dog, 1: dog -> cat"]


@pytest.mark.parametrize(
    ("dtype", "new", "lost"),
    [
        ("FLOAT", config(2, "dims: [-1]"), "max_batch_size: 8 -> 2"),
        ("INT32", config(2, "dims: [-1]").replace("FP32", "INT32", 1), "max_batch_size: 8 -> 2"),
        ("FLOAT", config(8, "dims: [4]"), "dims: [-1, -1] -> [-1, 4]"),
    ],
)
def test_another_input_hides_no_loss(tmp_path, dtype, new, lost):
    def view(name, dtype, text):
        (path := tmp_path / "config.pbtxt").write_text(text.replace('"x"', f'"{name}"'))
        contract = engine(tensor(name, "1..8 1..9", dtype), output("y", "1..8 84"))
        return ClientView.of(read(path, ""), contract, auto_complete=True)

    found = compare_views(view("x", "FLOAT", config(8, "dims: [-1]")), view("z", dtype, new))
    assert [finding.change for finding in found] == [lost]


def test_an_ensemble(history):
    history.engine("models/m/1/model.plan"), history.write(CONFIG, config())
    history.write("models/e/1/.gitkeep", ""), history.write("models/e/config.pbtxt", ensemble(32))
    history.release(SELECT)
    history.write("models/e/config.pbtxt", ensemble(2))
    verdict = history.judge(SELECT)
    assert (verdict.errors, verdict.finding(RULE)["change"]) == (
        [RULE],
        "e, max_batch_size: 32 -> 2",
    )


def test_a_repository_that_moves(history, change):
    change(config(), config())
    history.git("mv", "models", "serving")
    history.write("serving/m/config.pbtxt", config(2))
    assert history.judge("--trt-engine=serving").errors == [RULE]


def test_the_key_is_pointed_to_another_config(history):
    history.engine(), history.write("a.pbtxt", config()), history.write("b.pbtxt", config(2))
    history.write("pytest-trt.toml", 'models.m.triton = "a.pbtxt"')
    history.release()
    history.write("pytest-trt.toml", 'models.m.triton = "b.pbtxt"')
    assert history.judge().errors == [RULE]


def test_a_config_that_git_lacks_has_to_be_committed(history, change):
    history.write(".gitignore", "models/")
    assert change(config(), config(2)).errors == ["served-contract-unverified"]
    history.write(".gitignore", "*.plan"), history.git.commit()
    verdict = history.run(SELECT, "--trt-against=HEAD~")
    assert verdict.status == 0
    assert "the ref has no such file" in verdict.gaps["models/m/1/model.plan::contract"]


@pytest.mark.parametrize(
    ("text", "errors"),
    [(config(), 0), (config(x=FOLDED), 0), (config(2), 1), (UNBATCHED.replace("-1", "4"), 1)],
)
def test_accepts_goes_through_the_config(history, text, errors):
    history.engine("models/m/1/model.plan"), history.write(CONFIG, text)
    history.write("pytest-trt.toml", "models.m.accepts = [{ x = [32, 84] }]")
    assert history.run(SELECT, "--trt-update").errors == ["shape-not-accepted"] * errors


@pytest.mark.parametrize(
    ("batch", "engine", "changes"), [(2, 32, ["batch-size: 8 -> 2"]), (16, 32, []), (4, 4, [])]
)
def test_nvinfers_batch_size(history, batch, engine, changes):
    nvinfer = "[property]\nmodel-engine-file=m.engine\nbatch-size={}\n".format
    history.engine(), history.write("nvinfer.txt", nvinfer(8))
    history.write("pytest-trt.toml", 'models.m.deepstream = "nvinfer.txt"')
    history.release()
    history.engine(batch=engine), history.write("nvinfer.txt", nvinfer(batch))
    assert [f["change"] for f in history.judge().data["findings"] if f["rule"] == RULE] == changes
