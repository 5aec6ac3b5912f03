"""`--trt-reuse`: what is taken from the store, and what never is."""

import datetime
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import recordings, replay
from support.branch import waiver
from support.replay import stand_in
from support.verdicts import RUNS

from pytest_trt.facts.captured import Device, Environment, Failure, Library, Ran
from pytest_trt.facts.requests import Case, Given, PackedArray, Preparer, Setup, ValueRange
from pytest_trt.worker import protocol, reuse


def reused(verdict):
    return [check["id"] for check in verdict.data["checks"] if "reused" in check]


def again(repo, *options):
    """Run the gate, and return what it asked of a worker besides to start."""
    repo.asked.clear()
    verdict = repo.check("--trt-reuse", *options)
    return verdict, [asked for _, asked in repo.asked if asked != "start"]


def store():
    return Path(os.environ["PYTEST_TRT_CACHE_DIR"], "facts")


def test_an_unchanged_engine_is_not_loaded_again(repo, command):
    repo.engine("relu")
    first, _ = again(repo)
    second, asked = again(repo, "--trt-report=r.md", "--trt-report=r.html", "--junitxml=r.xml")
    assert (reused(first), reused(second), asked) == ([], ["m.engine::load", *RUNS], [])
    assert (second.outcomes, second.data["models"]) == (first.outcomes, first.data["models"])
    captured = datetime.datetime.fromisoformat(second.data["checks"][1]["reused"])
    assert abs(captured.timestamp() - next(store().iterdir()).stat().st_ctime) < 600
    said = f"captured on {captured.date()}\n  m.engine: load, run[profile0-min]"
    assert said in (repo.path / "r.md").read_text()
    assert f"Reused:\n  captured on {captured.date()}" in second.output
    assert f"reused from {captured.isoformat()}" in (repo.path / "r.html").read_text()
    assert (repo.path / "r.xml").read_text().count('<property name="trt-reused"') == 4
    assert reused(repo.check()) == []
    (repo.path / "r.json").write_text(json.dumps(second.data))
    assert "Reused:" in command("report", "r.json", text=True).output


def test_rules_waivers_and_snapshots_are_judged_afresh(repo):
    repo.engine("nan")
    repo.configure("outputs.y.non-finite = true")
    assert again(repo)[0].status == 0
    repo.configure("")
    verdict, asked = again(repo)
    assert (verdict.errors, asked, reused(verdict)) == (
        ["output-not-finite"],
        [],
        ["m.engine::load", RUNS[0]],
    )
    assert len(again(repo)[1]) == 4  # What has failed runs on the GPU again.
    assert repo.gate("--trt-reuse", "-k", "contract").errors == ["snapshot-missing"]


def test_an_update_reuses_nothing_and_fills_the_store(repo):
    repo.engine("relu")
    for _ in range(2):
        assert reused(repo.gate("--trt-reuse", "--trt-update")) == []
    assert again(repo)[1] == []


def test_a_changed_reference_is_compared_with_the_stored_outputs(repo):
    repo.engine("pair"), repo.onnx("pair")
    repo.configure('reference = "ref.onnx"')
    assert again(repo)[0].errors == []
    repo.onnx("stale")
    verdict, asked = again(repo)
    assert (set(verdict.errors), asked) == ({"reference-mismatch"}, [])


def test_a_measurement_is_never_reused(repo):
    repo.engine("relu")
    repo.configure('budget.latency-p50 = "1s"')
    again(repo)
    verdict, asked = again(repo)
    assert (verdict.status, [q.split(",")[0] for q in asked]) == (0, ["measure memory and time"])
    assert "m.engine::budget[latency]" not in reused(verdict)


@pytest.mark.parametrize("model", ["crashes", "refuses"])
def test_a_crash_or_a_failure_is_met_again(pytester, gate, model):
    stand_in(pytester.path / "m.engine", model)
    first, second = (gate("--trt-engine=m.engine", "--trt-reuse", replay=True) for _ in range(2))
    assert second.errors == first.errors
    assert second.outcomes[RUNS[0]] == "failed"
    assert RUNS[0] not in reused(second)


@pytest.fixture
def turn(pytester, gate, monkeypatch):
    """Store an engine's passes. Return a gate in which the same file answers as another model."""
    stand_in(pytester.path / "m.engine", "relu")
    options, real = ("--trt-engine=m.engine", "--trt-reuse"), recordings.answers
    gate(*options, "--trt-update", "-k", "not min", replay=True)

    def run(model, *more):
        def answers(recording, name, asked):
            return real(recording, model if name == "relu" else name, asked)

        monkeypatch.setattr(recordings, "answers", answers)
        return gate(*options, *more, replay=True)

    return run


@pytest.mark.parametrize("option", ["--trt-update", "-q"])
@pytest.mark.parametrize(
    ("model", "rule"),
    [("crashes", "worker-crashed"), ("refuses", "enqueue-failed"), ("damaged-0", "load-failed")],
)
def test_a_fault_ends_all_reuse_of_its_engine(turn, model, rule, option):
    assert set(turn(model, option).errors) == {rule}
    assert reused(turn("relu")) == []


@pytest.mark.parametrize("model", ["crashes", "refuses", "damaged-0", "nan"])
@pytest.mark.parametrize("options", [(), ("--trt-reuse", "--trt-timeout=99")])
def test_a_run_that_reuses_nothing_disproves_a_stored_pass(pytester, gate, turn, model, options):
    assert turn("relu").status == 0
    assert reused(turn(model)) == ["m.engine::load", *RUNS]
    failed = gate("--trt-engine=m.engine", *options, replay=True)
    assert failed.status == 1
    assert turn(model).errors == failed.errors


def test_a_waived_fault_disproves_it_too(pytester, gate, turn):
    turn("relu"), turn("nan")
    (settings := pytester.path / "pytest-trt.toml").write_text(waiver("output-not-finite"))
    assert gate("--trt-engine=m.engine", replay=True).status == 0
    settings.unlink()
    assert turn("nan").errors == ["output-not-finite"]


def test_a_run_without_reuse_keeps_the_passes_of_sound_engines(pytester, gate, turn):
    turn("relu")
    stand_in(pytester.path / "other.engine", "nan")
    assert gate("--trt-engine=.", "--trt-update", replay=True).errors == ["output-not-finite"]
    assert reused(turn("relu")) == ["m.engine::load", *RUNS]


def test_a_fault_leaves_other_engines_in_the_store(pytester, gate, turn):
    stand_in(pytester.path / "other.engine", "pair")
    options = ("--trt-engine=other.engine", "--trt-reuse")
    gate(*options, "--trt-update", replay=True)
    turn("crashes")
    assert len(reused(gate(*options, replay=True))) == 4


def test_an_engine_that_keeps_state_fails_every_time(pytester, gate):
    stand_in(pytester.path / "m.engine", "keeps-state")
    (pytester.path / "pytest-trt.toml").write_text("models.m.repeatability = true")
    options = ("--trt-engine=m.engine", "--trt-reuse", "-k", "repeat")
    first, second = (gate(*options, replay=True) for _ in range(2))
    assert (first.errors, second.errors, reused(second)) == (["not-repeatable"], first.errors, [])


OWN_CHECK = """
from pytest_trt import Check, Note

def own(session):
    for _ in range({}):
        yield Note(str(session.run()["y"].shape))

def pytest_trt_add_checks():
    return [Check("own", own)]
"""


@pytest.mark.parametrize("repo", [recordings.FULL], indirect=True)
def test_a_check_of_your_own_that_needs_one_more_run(pytester, repo):
    repo.engine("relu")
    seen = []
    for runs in (1, 2, 2):
        pytester.makeconftest(OWN_CHECK.format(f"{runs}{' ' * len(seen)}"))
        verdict = repo.gate("--trt-reuse", "-k", "own")
        seen.append((verdict.errors, reused(verdict)))
    assert seen == [([], []), ([], []), ([], ["m.engine::own"])]


def test_a_check_takes_all_its_runs_from_the_store_or_none(repo):
    repo.engine("pair")
    repo.configure("repeatability = true")
    runs = again(repo, "-k", "repeat")[1]
    max(store().iterdir(), key=lambda path: path.stat().st_mtime_ns).unlink()
    verdict, asked = again(repo, "-k", "repeat")
    assert (verdict.status, sorted(asked), reused(verdict)) == (0, sorted(runs), [])


@pytest.mark.parametrize("damage", [lambda data: data[:9], lambda data: data[:-1] + b"\xff"])
def test_a_damaged_entry_is_captured_again(repo, damage):
    repo.engine("relu")
    asked = again(repo)[1]
    for entry in store().iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert (again(repo)[1], again(repo)[1]) == (asked, [])


def test_the_store_travels(pytester, gate, monkeypatch, tmp_path):
    for index in range(3):
        stand_in(pytester.path / f"a/{index}.engine", ("relu", "many", "pair")[index])
    options = ("--trt-reuse", "--trt-update")
    gate("--trt-engine=a", *options, "-n", "2", replay=True, isolated=True)
    shutil.copytree(store(), tmp_path / "elsewhere/facts", copy_function=shutil.copyfile)
    monkeypatch.setenv("PYTEST_TRT_CACHE_DIR", str(tmp_path / "elsewhere"))
    (pytester.path / "a").rename("b")
    stand_in(pytester.path / "b/2.engine", "stale")
    verdict = gate("--trt-engine=b", "--trt-reuse", replay=True)
    assert {id.partition("::")[0] for id in reused(verdict)} == {"b/0.engine", "b/1.engine"}
    kinds = [type(request).__name__ for request in replay.ReplayWorker.requests]
    assert kinds == ["Start", "Start", "Load", *["Execute"] * 3]


def test_a_store_that_cannot_be_written_only_costs_time(repo):
    store().write_text("a file")
    repo.engine("relu")
    assert again(repo)[0].status == again(repo)[0].status == 0


# Each thing that an answer depends on, and values for it.
INPUTS = {
    **dict.fromkeys(("plan", "plugin", "sample", "driver", "source", "refit"), (b"a", b"b", b"ab")),
    **dict.fromkeys(("gpu", "cuda", "tensorrt", "numpy", "tf32", "check"), ("0", "1")),
    **dict.fromkeys(("host code", "guard", "made here"), (False, True)),
    **dict.fromkeys(("profile", "range", "hook", "timeout"), (1, 2, 3)),
    "kernels": (None, "generic", "specialized"),
    "point": ("min", "max"),
}


class CountingLink:
    """Stands for a worker, and counts the runs that reach it."""

    has_engine, runs, mishaps = True, 0, ()

    def __init__(self, world):
        self.timeout = world["timeout"]
        device = Device(world["gpu"], "9.0", 1, 1, world["cuda"])
        self.start = lambda: Environment(Library("tensorrt", world["tensorrt"]), device)
        self.failure = world.get("failure")

    def ask(self, request, *arguments, **keywords):
        if isinstance(request, protocol.Load):
            return replay.reply("relu", "load")
        self.runs += 1
        return protocol.Executed(Ran(0, (), failure=self.failure), {})


def captures(world, folder):
    """Return whether a run in this world reaches the GPU."""
    folder.mkdir()
    for name in ("plan", "plugin", "sample", "driver", "source", "refit"):
        (folder / name).write_bytes(world[name])
    supplied = {"x": PackedArray("uint8", (1,), bytes([world["hook"]]))}
    ranges = {"z": ValueRange(0, world["range"])}
    case = Case(world["profile"], world["point"], (str(folder / "sample"),), ranges, supplied)
    inputs = Given(world["profile"], supplied, ()) if world["made here"] else case
    plugins, hooks = (str(folder / "plugin"),), world.get("preparers", ())
    refit = str(folder / "refit")
    setup = Setup(("tensorrt",), folder.name, False, plugins, world["host code"], hooks, refit)
    live = CountingLink(world)

    def check():
        link = reusing.around(live, lambda: setup, None)
        link.ask(protocol.Load(folder / "plan"), protocol.Loaded, "")
        link.ask(protocol.Execute(inputs, world["guard"], world["kernels"]), protocol.Executed, "")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NVIDIA_TF32_OVERRIDE", world["tf32"])
        patch.setattr(reuse, "DRIVER_VERSION", folder / "driver")
        patch.setattr(reuse, "sources", lambda: [folder / "source"])
        patch.setattr("importlib.metadata.version", lambda name: world[name])
        reusing = reuse.Reuse(may_reuse=True)
        reusing.run(world["check"], check, lambda result: True, reusable=True)
    return bool(live.runs)


_WORLDS = st.fixed_dictionaries({name: st.sampled_from(each) for name, each in INPUTS.items()})
_NUMBERS = itertools.count()


@pytest.mark.parametrize("changed", INPUTS)
@settings(max_examples=5, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(_WORLDS)
def test_each_input_of_the_key_gives_a_new_capture(tmp_path, changed, world):
    shutil.rmtree(store(), ignore_errors=True)
    if changed in ("sample", "range", "point"):  # Inputs that are made already hold these.
        world["made here"] = False
    other = world | {changed: next(v for v in INPUTS[changed] if v != world[changed])}
    seen = [captures(each, tmp_path / str(next(_NUMBERS))) for each in (world, other) * 2]
    assert seen == [True, True, False, False]


@pytest.mark.parametrize(
    "fault",
    [
        {"failure": Failure("tensorrt", "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY")},
        {"preparers": (Preparer("conftest", "conftest.py", "prepare", ()),)},
    ],
)
def test_a_full_gpu_or_a_hook_in_the_runtime_is_never_reused(tmp_path, fault):
    world = {name: values[0] for name, values in INPUTS.items()} | fault
    assert [captures(world, tmp_path / name) for name in "ab"] == [True, True]
