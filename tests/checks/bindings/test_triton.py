"""A model repository, and the `triton` key, under pytest."""

import sys

import pytest
from support import machine, replay
from support.contracts import same, saved
from support.faulty_models import MODELS
from support.plans import with_prefix
from support.recordings import FULL, RTX
from support.replay import stand_in

PLATFORM = 'platform: "tensorrt_plan"\n'
IO = """max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: 3 }
output { name: "y" data_type: TYPE_FP32 dims: 3 }
"""
PYTHON = 'backend: "python"\n' + IO


@pytest.fixture(autouse=True)
def _full_tensorrt(monkeypatch):
    monkeypatch.setattr(replay.ReplayWorker, "recording", FULL)


@pytest.fixture
def lay_out(pytester):
    """Write plans that take batches of 1..4 of 3 floats, and a config for each keyword."""

    def write(files="", model="relu", **configs):
        for file in files.split():
            stand_in(pytester.path / "r" / file, model, FULL)
        for name, text in configs.items():
            (pytester.path / "r" / name).mkdir(parents=True, exist_ok=True)
            (pytester.path / "r" / name / "config.pbtxt").write_text(text)

    return write


@pytest.fixture
def serve(gate):
    return lambda *options: gate("--trt-engine=r", "--trt-update", *options, replay=True)


def files(verdict):
    return [model["id"].removeprefix("r/") for model in verdict.data["models"]]


@pytest.mark.parametrize(
    ("policy", "versions", "rules"),
    [
        ("", [10], []),
        ("version_policy { latest { num_versions: 2 } }", [10, 2], []),
        ("version_policy { latest { num_versions: 5 } }", [1, 10, 2], []),
        ("version_policy { all {} }", [1, 10, 2], []),
        ("version_policy { specific { versions: [1, 3] } }", [1], ["consumer-setting-misleading"]),
    ],
)
def test_the_policy_picks_the_versions(lay_out, serve, policy, versions, rules):
    lay_out("m/1/model.plan m/2/model.plan m/10/model.plan m/10/spare.plan", m=IO + policy)
    verdict = serve()
    assert files(verdict) == [f"m/{version}/model.plan" for version in versions]
    assert (verdict.status, verdict.rules()) == (0, rules)
    assert verdict.outcomes[f"r/m/{versions[0]}/model.plan::triton"] == "passed"


def test_other_backends_are_left_alone(pytester, lay_out, serve, gate):
    lay_out(
        "m/1/net.bin bare/1/model.plan py/1/model.plan script/1/model.py script/1/own.plan",
        m=PLATFORM + 'default_model_filename: "net.bin"',
        py=PYTHON,
        llm='backend: "tensorrtllm" max_batch_size: ${batch}',
    )
    verdict = serve()
    assert (verdict.status, files(verdict)) == (0, ["bare/1/model.plan", "m/1/net.bin"])
    assert {path.stem for path in pytester.path.glob("trt-snapshots/*")} == {"bare", "m"}
    named = gate("--trt-engine=r/py/1/model.plan", "--trt-update", replay=True)
    assert (named.status, [id for id in named.outcomes if "triton" in id]) == (0, [])


def test_a_config_beside_an_engine_makes_no_repository(lay_out, serve):
    lay_out("deploy/a.engine deploy/b.engine", deploy='name: "other"')
    verdict = serve()
    assert (verdict.status, files(verdict)) == (0, ["deploy/a.engine", "deploy/b.engine"])


@pytest.mark.parametrize(
    ("plans", "config", "remedy"),
    [
        ("m/1/model.plan", 'name: "other"', 'Write name: "m"'),
        ("m/1/model.engine", PLATFORM, 'default_model_filename: "model.engine"'),
        ("m/1/model.engine", "", 'default_model_filename: "model.engine"'),
        ("m/1/model.plan m/2/notes.txt", PLATFORM, "Put the plan there"),
        ("m/1/model.plan m/2-old/model.plan", PLATFORM, "Rename that folder to 2"),
        ("m/01/model.plan", PLATFORM, "m/1/model.plan"),
        ("m/v1/model.plan", PLATFORM, "m/1/model.plan"),
        ("m/model.plan", PLATFORM, "m/1/model.plan"),
        ("m/1/.gitkeep", PLATFORM, "Put the plan there"),
        ("ok/1/model.plan ok/config.pbtxt", PLATFORM, "m/1/model.plan"),
        ("m/1/model.plan", "version_policy { specific { versions: 2 } }", "latest"),
        ("m/1/notes.txt m/2/model.plan", "", "platform"),
        ("m/1/a.plan", PLATFORM + 'cc_model_filenames { key: "8.6" value: "a.plan" }', "Put"),
    ],
)
def test_a_layout_that_triton_refuses(lay_out, serve, plans, config, remedy):
    lay_out(plans, m=config, **({"ok": ""} if "ok/" in plans else {}))
    verdict = serve()
    assert (verdict.status, verdict.errors) == (1, ["triton-layout-invalid"])
    assert remedy in verdict.finding("triton-layout-invalid")["remedy"]


def test_a_model_with_no_plan_fails_at_any_level(pytester, lay_out, serve):
    lay_out("m/1/.gitkeep", m=PLATFORM)
    (pytester.path / "pytest-trt.toml").write_text('rules.triton-layout-invalid = "info"')
    assert serve().errors == ["check-not-run"]


def test_a_plan_that_triton_ignores_is_named(lay_out, serve):
    lay_out("m/1/model.plan m/02/model.plan", m=PLATFORM)
    verdict = serve()
    assert (files(verdict), verdict.status) == (["m/1/model.plan"], 0)
    assert "02" in verdict.finding("consumer-setting-misleading")["message"]


@pytest.mark.parametrize("stray", ["m/1/config.pbtxt", "m/config.pbtxt.txt", "m/m.pbtxt"])
def test_a_config_that_triton_does_not_read_is_named(pytester, lay_out, serve, stray):
    lay_out("m/1/model.plan")
    (pytester.path / "r" / stray).write_text(IO)
    assert stray in serve().finding("consumer-setting-misleading")["message"]
    lay_out(m=IO)
    assert serve().rules() == []


def test_a_plan_that_is_a_broken_link(pytester, lay_out, serve):
    lay_out("m/1/.gitkeep", m=PLATFORM)
    (pytester.path / "r/m/1/model.plan").symlink_to("absent")
    finding = serve().finding("triton-layout-invalid")
    assert "a link to nothing" in finding["message"]
    assert finding["remedy"] == "Put the plan there."


def test_without_auto_complete_a_config_is_needed(lay_out, serve):
    lay_out("m/1/model.plan")
    assert serve("--trt-no-auto-complete").errors == ["triton-layout-invalid"]
    lay_out(m=IO)
    assert serve("--trt-no-auto-complete").status == 0


def test_files_for_other_gpus_are_collected_and_not_loaded(lay_out, serve):
    names = 'cc_model_filenames [{ key: "9.0" value: "z.plan" }, { key: "7.5" value: "a.plan" }]'
    lay_out("m/1/z.plan", m=PLATFORM + names)
    lay_out("m/1/a.plan m/1/model.plan", "damaged-0")
    verdict = serve()
    assert (verdict.status, verdict.data["verdict"], len(files(verdict))) == (0, "incomplete", 3)
    assert verdict.outcomes["r/m/1/z.plan::contract"] == "passed"
    assert "Triton picks z.plan" in verdict.gaps["r/m/1/a.plan::load"]
    loads = [request for request in replay.ReplayWorker.requests if hasattr(request, "plan")]
    assert {request.plan.name for request in loads} == {"z.plan"}
    assert serve("--collect-only").status == 0
    assert replay.ReplayWorker.requests == []


@pytest.mark.parametrize(
    ("config", "rule"),
    [
        (IO.replace("dims: 3", "dims: 4", 1), "triton-dims-mismatch"),
        ("{", "consumer-config-invalid"),
    ],
)
def test_a_fault_of_a_shared_config_is_reported_once(lay_out, serve, config, rule):
    lay_out("m/1/model.plan m/2/model.plan", m=config + "version_policy { all {} }")
    verdict = serve()
    assert (verdict.errors, verdict.finding(rule)["file"]) == ([rule], "r/m/config.pbtxt")
    assert "reported by r/m/1/model.plan::triton" in verdict.gaps["r/m/2/model.plan::triton"]


def test_without_the_extra_a_config_is_not_passed(lay_out, serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "tritonclient.grpc.model_config_pb2", None)
    lay_out("m/1/model.plan")
    assert serve().status == 0
    lay_out(m=IO)
    verdict = serve()
    assert verdict.errors == ["usage-error"]
    assert "pytest-trt[triton]" in verdict.output


PIPELINE = "m/1/model.plan all/1/.gitkeep pre/1/model.py"
ENSEMBLE = """platform: "ensemble"
max_batch_size: 4
input { name: "raw" data_type: TYPE_FP32 dims: 3 }
output { name: "out" data_type: TYPE_FP32 dims: [3] }
ensemble_scheduling { step [
  { model_name: "pre" model_version: -1
    input_map { key: "x" value: "raw" } output_map { key: "y" value: "ready" } },
  { model_name: "m" model_version: 1
    input_map { key: 'x' value: 'ready' }
    output_map { key: 'y' value: 'out' } }
] }
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("", "", None, None),
        ("FP32 dims: [3]", "FP16 dims: [3]", 4, "data_type: TYPE_FP32"),
        ("dims: [3]", "dims: [5]", 4, "dims: [ 3 ]"),
        ("key: 'x'", "key: 'images'", 9, 'Write key: "x"'),
        ("key: 'y'", "key: 'scores'", 10, 'Write key: "y"'),
        ("input_map { key: 'x' value: 'ready' }", "", 8, "nothing feeds input x"),
        ("value: 'ready'", "value: 'redy'", 9, "nothing in the ensemble writes redy"),
        ("max_batch_size: 4", "max_batch_size: 8", 2, "max_batch_size: 4"),
        ("model_version: 1", "model_version: 2", 8, "version 2"),
        ("model_version: 1", "", 8, "With no model_version, it is 0"),
        ('platform: "ensemble"', 'platform: "pipeline"', 1, 'Write platform: "ensemble"'),
        ("max_batch_size: 4", "instance_group {} max_batch_size: 4", 2, "instance_group"),
        ("output_map { key: 'y' value: 'out' }", "", 8, 'Add output_map { key: "y"'),
        ("key: 'x' value: 'ready'", "key: 'ready' value: 'x'", 9, 'key: "x" value: "ready"'),
        ("value: 'out'", "value: 'outs'", 10, "Did you mean out?"),
    ],
)
def test_an_ensemble(lay_out, serve, old, new, line, said):
    lay_out(PIPELINE, m=PLATFORM, pre=PYTHON, all=ENSEMBLE.replace(old, new))
    verdict = serve()
    assert verdict.rules() == (["triton-ensemble-mismatch"] if line else [])
    assert not verdict.gaps
    if line:
        finding = verdict.finding("triton-ensemble-mismatch")
        assert (finding["file"], finding["line"]) == ("r/all/config.pbtxt", line)
        assert said in verdict.output


def test_the_other_end_of_an_ensembles_tensor(lay_out, serve):
    lay_out(PIPELINE, m=PLATFORM, pre=PYTHON.replace("FP32", "UINT8"), all=ENSEMBLE)
    assert "ready is TYPE_UINT8 as output y of pre, and TYPE_FP32" in serve().output
    lay_out(pre='backend: "python"')
    verdict = serve()
    assert set(verdict.errors) == {"triton-ensemble-unverified"}
    assert "dims of output y of pre" in verdict.output
    lay_out("pre/1/model.plan", pre=PLATFORM)
    assert serve().data["verdict"] == "passed"
    lay_out(all=ENSEMBLE + "}")
    assert set(serve().errors) == {"consumer-config-invalid"}


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        ('"y" data_type: TYPE_FP32', '"y" data_type: TYPE_FP16', "data_type: TYPE_FP32"),
        ('"y" data_type: TYPE_FP32 dims: 3', '"y" data_type: TYPE_FP32 dims: 5', "dims: [ 3 ]"),
    ],
)
def test_an_ensembles_remedy_changes_the_end_that_has_no_engine(lay_out, serve, old, new, fix):
    lay_out(PIPELINE, m=PLATFORM, pre=PYTHON.replace(old, new), all=ENSEMBLE)
    remedy = serve().finding("triton-ensemble-mismatch")["remedy"]
    assert remedy.endswith(f"For output y of pre, that is {fix}")


def test_an_ensemble_needs_a_version_once_the_plans_are_there(pytester, lay_out, serve, command):
    lay_out("m/1/.gitkeep", m=PLATFORM, pre=PYTHON, all=ENSEMBLE.replace("on: 1", "on: 2"))
    check = ("triton", "check", "r/m", saved(same("1..4 3"), pytester.path / "m.json"))
    assert command(*check).rules() == []
    lay_out(all=ENSEMBLE.replace("model_version: 1", ""))
    assert "version 0" in command(*check).finding("triton-ensemble-mismatch")["message"]
    lay_out("m/1/model.plan pre/1/model.py", all=ENSEMBLE)
    assert "all/1/.gitkeep" in serve().finding("triton-ensemble-mismatch")["remedy"]


def test_two_steps_cannot_write_one_tensor(lay_out, serve):
    second = '{ model_name: "pre" model_version: -1 input_map { key: "x" value: "raw" } '
    second += 'output_map { key: "y" value: "out" } },'
    lay_out(PIPELINE, m=PLATFORM, pre=PYTHON, all=ENSEMBLE.replace("step [", f"step [ {second}"))
    assert "out is both" in serve().finding("triton-ensemble-mismatch")["message"]


def test_a_step_that_runs_a_model_by_its_old_name(lay_out, serve):
    lay_out(PIPELINE, m=PLATFORM, pre=PYTHON, all=ENSEMBLE.replace('"m"', '"old"'))
    verdict = serve()
    assert (verdict.status, verdict.errors) == (1, ["triton-step-missing"])
    assert 'Write model_name: "m"' in verdict.output


def test_an_ensembles_own_config_points_to_its_models(pytester, lay_out, command):
    lay_out(all=ENSEMBLE)
    verdict = command("triton", "check", "r/all", saved(same("1..4 3"), pytester.path / "m.json"))
    assert verdict.finding("triton-setting-refused")["remedy"].endswith("too: pre, m.")


def test_two_of_our_models_that_do_not_fit_give_one_finding(lay_out, serve):
    reshaped = IO.replace("dims: 3", "dims: [3, 1] reshape { shape: 3 }", 1)
    lay_out(f"{PIPELINE} pre/1/model.plan", m=reshaped, pre=PLATFORM, all=ENSEMBLE)
    assert serve().errors == ["triton-ensemble-mismatch"]


@pytest.fixture
def checkout(pytester, lay_out):
    """A fresh checkout, with no plan and no version folder. `pre` is configured as `first`."""
    lay_out(m=PLATFORM, pre=PLATFORM, all=ENSEMBLE.replace("model_version: 1", "model_version: -1"))
    text = '[models.m]\nengine = "m.engine"\ntriton = "r/m"\n'
    text += '[models.first]\nengine = "first.engine"\ntriton = "r/pre/config.pbtxt"\n'
    pytester.makefile(".toml", **{"pytest-trt": text})
    stand_in(pytester.path / "m.engine", "relu", FULL)
    saved(same("1..4 3"), pytester.path / "trt-snapshots/m.json")
    return pytester.path / "trt-snapshots/first.json"


@pytest.fixture(params=["command", "gate"])
def judge_m(request, command, gate):
    if request.param == "command":
        return lambda: command("triton", "check", "r/m/config.pbtxt", "trt-snapshots/m.json")
    return lambda: gate("--trt-engine=m.engine", "m.engine::triton", replay=True)


def test_a_fresh_checkouts_ensemble_is_judged_from_the_snapshots(checkout, judge_m):
    verdict = judge_m()
    assert verdict.errors == ["triton-ensemble-unverified"]
    assert "an ensemble runs pre, which has no snapshot" in verdict.output
    saved(same("1..4 3"), checkout)
    verdict = judge_m()
    assert (verdict.status, verdict.rules()) == (0, [])
    assert "pre" not in "".join(verdict.gaps.values())
    saved(same("1..4 5"), checkout)
    verdict = judge_m()
    assert verdict.status == 1
    assert "ready is [-1, 5] as output y of pre, and [-1, 3] as input x of m" in verdict.output


@pytest.mark.parametrize(
    ("configs", "rule"),
    [
        ({"all": ENSEMBLE.replace("key: 'x'", "key: 'z'")}, "triton-ensemble-mismatch"),
        ({"all": ENSEMBLE.replace('"pre"', '"per"')}, "triton-step-missing"),
        ({"all": ENSEMBLE + "}"}, "consumer-config-invalid"),
        ({"pre": PLATFORM + "later: 1"}, "consumer-field-unknown"),
        ({"pre": IO.replace("dims: 3", "dims: 4", 1)}, "triton-ensemble-mismatch"),
        ({"m": 'name: "other"'}, "triton-layout-invalid"),
    ],
)
def test_a_fault_in_a_fresh_checkout(checkout, lay_out, judge_m, configs, rule):
    saved(same("1..4 3"), checkout)
    lay_out(**configs)
    assert set(judge_m().errors) == {rule}


def test_what_only_the_server_can_show_is_not_verified(checkout, lay_out, command):
    saved(same("1..4 3"), checkout)
    lay_out(m=IO + 'model_repository_agents { agents { name: "sum" } }', all=ENSEMBLE)
    verdict = command("triton", "check", "r/m", "trt-snapshots/m.json")
    reasons = "".join(gap["reason"] for gap in verdict.data["not_verified"])
    assert verdict.status == 0
    assert "agent sum" in reasons
    assert "version 1 of m" in reasons


def test_a_label_file_that_a_fresh_checkout_lacks(checkout, lay_out, judge_m):
    saved(same("1..4 3"), checkout)
    lay_out(m=IO.replace('"y"', '"y" label_filename: "labels.txt"'))
    assert judge_m().errors == ["consumer-file-unverified"]


def test_a_neighbour_that_cannot_be_read_may_be_an_ensemble(pytester, checkout, judge_m):
    (pytester.path / "r/all/config.pbtxt").write_text(ENSEMBLE, "utf-16")
    assert judge_m().errors == ["triton-ensemble-unverified"]


def test_accepting_failed_requests_hides_no_ensemble(pytester, lay_out, serve):
    broken = ENSEMBLE.replace("key: 'x'", "key: 'z'")
    lay_out(PIPELINE, m=IO.replace("dims: 3", "dims: -1", 1), pre=PYTHON, all=broken)
    (pytester.path / "pytest-trt.toml").write_text('rules.triton-requests-fail = "info"')
    assert serve().errors == ["triton-ensemble-mismatch"]


def test_a_fault_of_a_checked_member_is_its_own(lay_out, serve):
    optional = IO.replace('"x"', '"x" optional: true')
    lay_out(f"{PIPELINE} pre/1/model.plan", m=PLATFORM, pre=PLATFORM + optional, all=ENSEMBLE)
    assert serve().errors == ["triton-setting-refused"]


def test_a_plan_of_tensorrt_rtx_needs_no_gpu_to_fail(pytester, gate):
    stand_in(pytester.path / "r/m/1/model.plan", "relu", RTX)
    verdict = gate("--trt-engine=r", "--trt-gpu=optional", "r/m/1/model.plan::triton")
    assert verdict.errors == ["triton-rtx-plan"]


@pytest.mark.builder
@pytest.mark.parametrize(
    ("key", "config", "target", "errors"),
    [
        ('triton = "r/m"', IO, "r/m/1/model.plan", ["rtx-plan"]),
        ('triton = "r/m"', IO, "build/m.plan", []),
        ("", None, "r/m/1/model.plan", ["rtx-plan"]),
        ("", IO.replace("dims: 3", "dims: 4", 1), "r/m/1/a.plan", ["rtx-plan", "dims-mismatch"]),
        ("", PYTHON, "r/m/1/model.plan", []),
    ],
)
def test_an_engine_of_tensorrt_rtx_is_not_saved_into_a_repository(
    pytester, lay_out, gate, key, config, target, errors
):
    if not machine.installed().rtx:
        pytest.skip("needs TensorRT-RTX")
    if config:
        lay_out(m=config)
    model = MODELS["relu"]
    model.save(pytester.path / "m.onnx", name="relu")
    text = f'[models.m]\nonnx = "m.onnx"\nbuild = "{model.flags} --saveEngine={target}"\n{key}'
    pytester.makefile(".toml", **{"pytest-trt": text})
    verdict = gate("--trt", "--trt-update", "--trt-gpu=optional")
    assert verdict.errors == [f"triton-{rule}" for rule in errors if rule != "rtx-plan"]
    verdict = gate("--trt", "--trt-gpu=optional", "--trt-save=out")
    assert verdict.errors == [f"triton-{rule}" for rule in errors]
    assert (pytester.path / target).exists() != bool(errors)


@pytest.fixture
def configured(pytester, lay_out):
    """A repository that is committed without its plan, and an engine that is built elsewhere."""
    lay_out("m/1/.gitkeep", m=IO)
    stand_in(pytester.path / "m.engine", "relu", FULL)
    text = '[models.m]\nengine = "m.engine"\ntriton = "r/m/config.pbtxt"\n'
    return pytester.makefile(".toml", **{"pytest-trt": text})


def test_the_triton_key(pytester, configured, lay_out, gate):
    assert gate("--trt-engine=.", "--trt-update", replay=True).data["verdict"] == "passed"
    configured.write_text(configured.read_text() + "\nallow-host-code = true")
    assert gate("--trt", replay=True).rules() == ["triton-option-needed"]
    path = pytester.path / "m.engine"
    path.write_bytes(with_prefix(path.read_bytes()))
    assert gate("--trt", replay=True).errors == ["file-has-prefix"]
    (pytester.path / "r/m/config.pbtxt").unlink()
    assert gate("--trt", "m.engine::triton", replay=True).errors == ["consumer-config-invalid"]


def test_with_no_gpu_the_snapshot_is_judged(pytester, configured, gate):
    check = ("--trt", "m.engine::triton")
    assert gate(*check, "--trt-gpu=optional").outcomes["m.engine::triton"] == "skipped"
    saved(same("1..4 3"), pytester.path / "trt-snapshots/m.json")
    assert gate(*check).errors == ["gpu-missing"]
    verdict = gate(*check, "--trt-gpu=optional")
    assert (verdict.status, verdict.outcomes["m.engine::triton"]) == (0, "passed")
    assert "trt-snapshots/m.json was judged in its place" in verdict.gaps["m.engine::triton"]
    saved(same("1..2 3"), pytester.path / "trt-snapshots/m.json")
    assert gate(*check, "--trt-gpu=optional").errors == ["triton-batch-mismatch"]


@pytest.mark.parametrize(
    ("released", "config", "rule", "breaks"),
    [
        (same("1..8 3"), IO.replace(": 4", ": 8"), "profile-narrowed", "max_batch_size is 8"),
        (same("1..4 3", "HALF"), IO.replace("FP32", "FP16", 1), "dtype-changed", "TYPE_FP16"),
        (same("1..4 3 | 1..4 3"), 'instance_group { profile: "1" }', "profile-removed", '"1"'),
        (same("1..8 3"), IO, "profile-narrowed", None),
    ],
)
def test_a_contract_finding_names_the_consumer_that_it_breaks(
    pytester, configured, lay_out, gate, command, released, config, rule, breaks
):
    lay_out(m=config)
    saved(released, pytester.path / "trt-snapshots/m.json")
    verdict = gate("--trt", "m.engine::contract", replay=True)
    _, named, reason = verdict.finding(rule)["message"].partition("It breaks Triton: r/m/config")
    assert breaks in reason if breaks else not named
    new = saved(same("1..4 3"), pytester.path / "new/m.json")
    diff = command("diff", "trt-snapshots/m.json", new)
    assert diff.finding(rule)["message"] == verdict.finding(rule)["message"]
