"""The gate and the commands on plans inside other files."""

import json
import platform
import shutil

import pytest
from support import wrapping
from support.faulty_models import MODELS
from support.plans import plan_bytes
from support.replay import ReplayWorker, stand_in
from support.wrapping import engine_entries, ep_context, llm_folder, module_state, torchscript

from pytest_trt.facts.snapshot import Snapshot, TensorContract
from pytest_trt.rules.failures.wrapped import needs_samples
from pytest_trt.wrappers import tensorrt_llm

HERE = f"linux-{platform.machine()}"
WRAPS = {
    "m.ts": lambda plan: torchscript(engine_entries(plan)),
    "m.pt2": lambda plan: wrapping.exported_2_13(engine_entries(plan)),
    "M.PTH": lambda plan: wrapping.state_dict(module_state(plan)),
    "m.onnx": ep_context,
}


def plan_of(repo, model="relu"):
    path = repo.engine(model, "plan")
    data = path.read_bytes()
    path.unlink()
    return data


@pytest.fixture
def plan(pytester):
    """Return a recorded plan's bytes, for runs with `replay`."""
    return lambda model="relu": stand_in(pytester.path / ".plan", model).read_bytes()


def write(pytester, name, data):
    (pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
    (pytester.path / name).write_bytes(data)


def snapshots(pytester):
    return sorted(path.stem for path in pytester.path.glob("trt-snapshots/*.json"))


@pytest.mark.parametrize("name", WRAPS)
def test_a_plan_in_a_selected_folder_gets_every_check(pytester, repo, gate, name):
    write(pytester, f"models/{name}", WRAPS[name](plan_of(repo)))
    verdict = gate("--trt-engine=models", "--trt-update")
    checks = [id.removeprefix(f"models/{name}::") for id in verdict.ids("passed")]
    assert checks[:5] == ["file", "load", "wrapper", "contract", "run[profile0-min]"]
    assert (verdict.data["verdict"], snapshots(pytester)) == ("passed", [name.partition(".")[0]])
    write(pytester, f"models/{name}", WRAPS[name](plan_of(repo, "many")))
    assert "profile-widened" in gate("--trt-engine=models", "-k", "contract").rules()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda p: torchscript(engine_entries(p, inputs="images")), "inputs are images, and the"),
        (lambda p: torchscript(engine_entries(p, outputs="y%z")), "outputs are y, z, and the"),
        (lambda p: wrapping.state_dict(module_state(p, outputs=[])), "outputs are none"),
        (lambda p: ep_context(p, signature="(float[N,3] a) => (float[N,3] y)"), "inputs are a"),
        (lambda p: ep_context(p, signature="(float16[N,3] x) => (float[N,3] y)"), "x is HALF"),
        (lambda p: ep_context(p, signature="(float[8,3] x) => (float[8,3] y)"), "x is [8, 3]"),
        (lambda p: ep_context(p, signature="(float[N] x) => (float[N] y)"), "x is [-1]"),
        (lambda p: ep_context(p, ep_sdk_version="100300"), "says version 10.3"),
    ],
)
def test_a_claim_that_the_plan_does_not_bear_out(pytester, repo, gate, data, words):
    write(pytester, "m.bin", data(plan_of(repo)))
    verdict = gate("--trt-engine=m.bin", "--trt-update")
    assert (verdict.errors, verdict.ids("failed")) == (["wrapper-mismatch"], ["m.bin::wrapper"])
    assert words in verdict.output


@pytest.mark.parametrize(
    ("claims", "words"),
    [({"gpu": "8%6"}, "for compute capability 8.6"), ({"compatible": "1"}, "hardware-compatible")],
)
def test_a_claim_about_the_gpu(pytester, repo, gate, claims, words):
    repo.require("full TensorRT")
    write(pytester, "m.ts", torchscript(engine_entries(plan_of(repo), **claims)))
    verdict = gate("--trt-engine=m.ts", "--trt-update")
    assert (verdict.errors, words in verdict.output) == (["wrapper-mismatch"], True)


def test_a_hardware_compatible_plan_from_another_gpu(pytester, lean_repo, gate):
    path = lean_repo.public_engine("trt11.0.0.114-hwcompat-rtx5090.plan")
    for compatible, errors in (("1", []), ("0", ["wrapper-mismatch"])):
        entries = engine_entries(path.read_bytes(), "x", "output0", "12%0", compatible)
        write(pytester, "m.ts", torchscript(entries))
        assert gate("--trt-engine=m.ts", "--trt-update").errors == errors


def test_with_no_gpu_the_names_are_held_to_the_snapshot(pytester, gate, plan):
    write(pytester, "m.ts", torchscript(engine_entries(plan())))
    gate("--trt-engine=m.ts", "--trt-update", replay=True)
    assert gate("--trt-engine=m.ts", "--trt-gpu=optional").data["verdict"] == "incomplete"
    write(pytester, "m.ts", torchscript(engine_entries(plan(), inputs="images")))
    verdict = gate("--trt-engine=m.ts", "--trt-gpu=optional")
    assert "and trt-snapshots/m.json has x" in verdict.finding("wrapper-mismatch")["message"]


@pytest.mark.parametrize("option", ["--trt-onnx=m.onnx", "--trt-onnx=.", "--trt"])
def test_an_ep_context_model_is_not_built(pytester, gate, plan, option):
    write(
        pytester,
        "m.onnx",
        ep_context(plan(), signature="(float[2,3] x, float w) => (float[2,3] y)"),
    )
    write(pytester, "pytest-trt.toml", b'models.m.onnx = "m.onnx"')
    verdict = gate(option, "--trt-update", replay=True)
    assert (verdict.data["verdict"], "m.onnx::build" in verdict.outcomes) == ("passed", False)


def test_the_order_of_the_contract_is_the_wrappers(pytester, gate, plan):
    def wrap(outputs):
        write(pytester, "m.pth", wrapping.state_dict(module_state(plan("pair"), outputs=outputs)))

    pytester.makepyfile(
        "def test_it(trt_binding_report, trt_snapshot): assert trt_binding_report == trt_snapshot"
    )
    wrap("ba"), gate("--trt-engine=m.pth", "--trt-update", replay=True)
    assert gate("--trt-engine=m.pth", replay=True).status == 0
    wrap("ab")
    assert gate("--trt-engine=m.pth", replay=True).errors == ["tensor-reordered"]
    assert gate("--trt-engine=m.pth", "--trt-gpu=optional").errors == ["wrapper-mismatch"]


@pytest.mark.parametrize("option", ["--trt-engine=e", "--trt-engine=e/m.onnx", "--trt-onnx=e"])
def test_an_ep_context_model_that_is_cut_short(pytester, gate, option):
    write(pytester, "e/m.onnx", ep_context(plan_bytes())[:-200])
    verdict = gate(option, "--trt-gpu=optional")
    assert verdict.errors == ["wrapper-invalid"]
    assert verdict.finding("wrapper-invalid")["message"] == "m.onnx: it is cut short or damaged."


def test_a_fault_of_the_plan_beside_an_ep_context_model_names_that_file(pytester, gate):
    write(pytester, "m.onnx", ep_context("cache/e.engine"))
    write(pytester, "cache/e.engine", b"version https://git-lfs.github.com/spec/v1")
    finding = gate("--trt-engine=m.onnx", "--trt-gpu=optional").finding("file-lfs-pointer")
    assert finding["message"].startswith("cache/e.engine is a Git LFS pointer")


def test_a_plan_beside_its_ep_context_model_is_no_model_of_its_own(pytester, gate, plan):
    write(pytester, "e/TRTKernel_123.engine", plan())
    write(pytester, "e/m.onnx", ep_context("./TRTKernel_123.engine"))
    assert gate("--trt-engine=e", "--trt-update", replay=True).data["verdict"] == "passed"
    assert snapshots(pytester) == ["m"]


def test_a_wrapper_can_be_the_reference(pytester, repo, gate):
    repo.configure('reference = "old.ts"')
    for model, errors in (("pair", set()), ("stale", {"reference-mismatch"})):
        write(pytester, "old.ts", torchscript(engine_entries(plan_of(repo, model), outputs="a%b")))
        repo.engine("pair")
        assert set(repo.check().errors) == errors


def test_a_folders_other_files_are_left_alone(pytester, gate, plan):
    lfs = b"version https://git-lfs.github.com/spec/v1"
    checkpoint = wrapping.state_dict({"weights": [1.0]})
    others = {"a.ts": b"let a", "b.pt": checkpoint, "c.pth": checkpoint[:-9], "d.pt": lfs}
    for name, data in {"m.engine": plan(), "config.json": b"{", "m.onnx": lfs, **others}.items():
        write(pytester, f"models/{name}", data)
    verdict = gate("--trt-engine=models", "--trt-update", replay=True)
    assert (verdict.data["verdict"], snapshots(pytester)) == ("passed", ["m"])
    write(pytester, "models/e.ts", lfs), write(pytester, "models/f.pt2", checkpoint[:-9])
    write(pytester, "models/g.ts", b""), write(pytester, "models/h.ep", b"<html>404</html>")
    (pytester.path / "models/i.pt2").symlink_to("gone")
    assert gate("--trt-engine=models", replay=True).errors == [
        *("file-lfs-pointer", "wrapper-invalid", "file-empty", "file-not-a-plan", "file-unreadable")
    ]
    assert gate("--trt-engine=models/b.pt", replay=True).errors == ["file-not-a-plan"]


def test_a_plan_that_is_cut_short_or_no_base64(pytester, gate, plan):
    write(pytester, "m.ts", torchscript(engine_entries(plan()[:-1])))
    assert gate("--trt-engine=m.ts", replay=True).errors == ["file-truncated"]
    write(pytester, "m.ts", torchscript([*engine_entries(b"")[:3], "no base64"]))
    assert gate("--trt-engine=m.ts", replay=True).errors == ["wrapper-invalid"]


def test_a_wrapper_that_another_triton_backend_serves(pytester, gate, plan):
    write(pytester, "repo/m/config.pbtxt", b'backend: "pytorch"')
    for version in (1, 2):
        write(pytester, f"repo/m/{version}/model.pt", torchscript(engine_entries(plan())))
    verdict = gate("--trt-engine=repo", "--trt-update", replay=True)
    assert (verdict.data["verdict"], snapshots(pytester)) == ("passed", ["m"])
    assert len(verdict.data["models"]) == 2


class TestSeveralPlans:
    @pytest.fixture(autouse=True)
    def two_plans(self, pytester, gate, plan):
        self.engines = [engine_entries(plan()), engine_entries(plan("pair"), outputs="a%b")]
        write(pytester, "m.ts", torchscript(*self.engines))
        write(pytester, "pytest-trt.toml", b'models.m.engine = "m.ts"\n')
        assert gate("--trt", "--trt-update", replay=True).data["verdict"] == "passed"

    def test_each_has_a_snapshot_and_an_id(self, pytester, gate):
        assert snapshots(pytester) == ["m.0", "m.1"]
        assert gate("m.ts#1::load", replay=True).ids("passed") == ["m.ts#1::load"]
        assert "none of them is #2" in gate("--trt-engine=m.ts#2").output

    def test_one_can_have_settings_of_its_own(self, pytester, gate):
        accepts = b'm.engine = "m.ts"\nm.accepts = [{x = [4, 3]}]\n'
        write(pytester, "pytest-trt.toml", b"[models]\n" + accepts)
        assert gate("--trt", replay=True).ids("failed") == ["m.ts#1::accepts"]
        write(pytester, "pytest-trt.toml", b'[models]\n"m.1".accepts = [{x = [4, 8]}]\n' + accepts)
        assert gate("--trt", replay=True).data["verdict"] == "passed"

    def test_the_marker_takes_the_files_name(self, pytester, gate):
        marked = "import pytest\n@pytest.mark.trt('m')\ndef test_it(trt_binding_report): pass"
        pytester.makepyfile(marked)
        assert "2 passed" in gate("--trt", "-k", "test_it", replay=True).output

    @pytest.mark.parametrize(("was", "now"), [(3, 2), (2, 1), (1, 2)])
    def test_another_number_of_plans_needs_a_waiver(self, pytester, gate, git, was, now):
        def ship(number):
            write(pytester, "m.ts", torchscript(*(list(self.engines[0]) for _ in range(number))))
            return gate("--trt", "--trt-update", replay=True)

        shutil.rmtree("trt-snapshots"), ship(was), git("init", "-b", "main"), git.commit()
        assert ship(now).errors == ["engine-missing"]
        shutil.rmtree("trt-snapshots"), ship(now)
        assert set(gate("--trt", "--trt-against=main", replay=True).errors) == {"model-removed"}

    def test_a_model_that_leaves_the_configuration(self, pytester, gate, git, plan):
        git("init", "-b", "main"), git.commit()
        write(pytester, "n.engine", plan())
        write(pytester, "pytest-trt.toml", b'models.n.engine = "n.engine"')
        verdict = gate("--trt", "--trt-update", "--trt-against=main", replay=True)
        assert verdict.errors == ["model-removed"] * 2

    def test_its_own_table_adds_to_the_shared_one(self, pytester, gate, git):
        shared = b'[models.m]\nengine = "m.ts"\nbudget.file-size = "1MiB"\n[models."m.1"]\n'
        write(pytester, "pytest-trt.toml", shared), git("init", "-b", "main"), git.commit()
        write(pytester, "pytest-trt.toml", shared + b"accepts = [{x = [4, 8]}]")
        verdict = gate("--trt", "--trt-against=main", replay=True)
        assert (verdict.status, verdict.outcomes["m.ts#1::budget[file-size]"]) == (0, "passed")
        write(pytester, "pytest-trt.toml", shared + b'budget.file-size = "2MiB"')
        assert gate("--trt", "--trt-against=main", replay=True).errors == ["gate-weakened"]

    def test_inspect(self, command):
        plans = command("inspect", "--header-only", "m.ts").data["plans"]
        assert [each["claims"]["outputs"] for each in plans] == [["y"], ["a", "b"]]
        text = command("inspect", "--header-only", "m.ts#1", text=True).output
        assert "which says: inputs x; outputs a, b; compute capability 9.0; linux-x86_64." in text

    @pytest.mark.usefixtures("replaying")
    def test_snapshot_and_diff(self, pytester, command, plan):
        assert "Name one, such as m.ts#0" in command("snapshot", "m.ts").output
        stored = json.loads((pytester.path / "trt-snapshots/m.1.json").read_text())
        assert command("snapshot", "m.ts#1").data["snapshot"] == stored
        narrow = engine_entries(plan("pair-narrow"), outputs="a%b")
        write(pytester, "n.ts", torchscript(self.engines[0], narrow))
        verdict = command("diff", "m.ts", "n.ts")
        assert (verdict.status, verdict.data["bumps"]) == (1, {"n.0": "none", "n.1": "major"})
        write(pytester, "n.ts", torchscript(self.engines[0]))
        assert command("diff", "n.ts", "m.ts").data["bump"] == "minor"
        assert command("diff", "m.ts", "n.ts").errors == ["model-removed"]


@pytest.fixture
def replaying(monkeypatch):
    monkeypatch.setattr("pytest_trt.worker.client.Worker", ReplayWorker)


class TestTensorRtLlm:
    def test_folders_name_their_engines(self, pytester, gate, plan):
        for name in ("encoder", "decoder"):
            llm_folder(pytester.path / "engines" / name, {0: plan()})
        verdict = gate("--trt-engine=engines", "--trt-update", replay=True)
        assert snapshots(pytester) == ["decoder", "encoder"]
        assert verdict.errors == ["needs-own-runtime"] * 2
        assert "`samples`" in verdict.finding("needs-own-runtime")["remedy"]
        write(pytester, "pytest-trt.toml", b'rules.needs-own-runtime = "info"')
        verdict = gate("--trt-engine=engines", replay=True)
        assert verdict.data["verdict"] == "incomplete"
        assert all("::run[" in id for id in verdict.gaps)

    def test_no_sample_can_hold_an_address(self, pytester, plan):
        llm_folder(pytester.path / "llm", {0: plan()})
        wrapped = tensorrt_llm.read(pytester.path / "llm/rank0.engine")
        pool = TensorContract(
            "host_kv_cache_pool_pointers", "INPUT", "INT64", (1, 2), "HOST", False, "LINEAR"
        )
        assert needs_samples(wrapped, Snapshot(1, 1, (pool,))).level == "info"

    def test_a_rank_with_no_config(self, pytester, gate, plan):
        write(pytester, "llm/rank0.engine", plan())
        assert gate("--trt-engine=llm", "--trt-update", replay=True).errors == ["ranks-unverified"]

    def test_a_released_snapshot_keeps_its_name(self, pytester, gate, plan):
        llm_folder(pytester.path / "llm", {0: plan()})
        gate("--trt-engine=rank0=llm", "--trt-update", replay=True)
        verdict = gate("--trt-engine=llm", "-k", "contract", replay=True)
        assert (verdict.status, verdict.data["models"][0]["name"]) == (0, "rank0")

    @pytest.mark.parametrize(
        ("pattern", "rules"),
        [("llm", {"engine-missing", "model-removed"}), ("llm=llm", {"check-not-run"})],
    )
    def test_a_model_that_gains_a_rank(self, pytester, gate, plan, pattern, rules):
        llm_folder(pytester.path / "llm", {0: plan()})
        gate(f"--trt-engine={pattern}", "--trt-update", replay=True)
        llm_folder(pytester.path / "llm", {0: plan(), 1: plan()})
        assert set(gate(f"--trt-engine={pattern}", replay=True).errors) == rules

    def test_several_ranks_are_not_loaded(self, pytester, gate):
        llm_folder(pytester.path / "llm", {0: plan_bytes(), 1: plan_bytes()})
        verdict = gate("--trt-engine=llm")
        assert (verdict.data["verdict"], verdict.errors) == ("incomplete", [])
        assert [model["name"] for model in verdict.data["models"]] == ["llm.0", "llm.1"]
        assert "needs-own-runtime" in verdict.gaps["llm/rank1.engine::contract"]
        write(pytester, "pytest-trt.toml", b'rules.needs-own-runtime = "error"')
        assert gate("--trt-engine=llm").status == 1

    def test_its_plugins_have_to_be_named(self, pytester, repo, gate):
        llm_folder(pytester.path / "llm", {0: plan_of(repo, "detector-without-plugin")})
        assert gate("--trt-engine=llm").errors == ["plugin-missing"]  # A hook was to supply it.
        (pytester.path / "conftest.py").unlink()
        if repo.is_recorded:  # Without the hook, a real TensorRT has this plugin.
            assert gate("--trt-engine=llm").errors == ["needs-own-runtime"]

    @pytest.mark.parametrize("pattern", ["llm", "llm/*.engine"])
    @pytest.mark.parametrize(
        ("versions", "words"),
        [
            ({0: "10.8.0.43"}, "built for 2 ranks, and lacks rank1.engine"),
            ({1: "10.8.0.43"}, "lacks rank0.engine"),
            (dict.fromkeys(range(3), "10.8.0.43"), "has rank2.engine from another build"),
            ({0: "10.8.0.43", 1: "10.7.0.23"}, "TensorRT 10.7.0.23 built rank1.engine"),
        ],
    )
    def test_ranks_that_do_not_belong(self, pytester, gate, command, pattern, versions, words):
        llm_folder(pytester.path / "llm", {r: plan_bytes(v) for r, v in versions.items()}, 2)
        for verdict in (
            gate(f"--trt-engine={pattern}"),
            command("inspect", "--header-only", "llm"),
        ):
            assert (verdict.errors, words in verdict.output) == (["engine-missing"], True)

    def test_a_folder_that_has_lost_every_rank(self, pytester, gate):
        llm_folder(pytester.path / "engines/llm", {}, 2)
        verdict = gate("--trt-engine=engines")
        assert verdict.errors == ["engine-missing"]
        assert "lacks rank0.engine, rank1.engine" in verdict.output

    @pytest.mark.parametrize(
        ("edit", "errors"),
        [
            (lambda text: "\ufeff" + text.replace(",", ",\r\n"), ["engine-missing"]),
            (lambda text: text[:-5], ["wrapper-invalid"]),
            (lambda text: text.replace('"world_size": 2', '"world_size": 0'), ["wrapper-invalid"]),
        ],
    )
    def test_its_config(self, pytester, command, edit, errors):
        llm_folder(pytester.path / "llm", {0: plan_bytes()}, 2)
        config = pytester.path / "llm/config.json"
        config.write_text(edit(config.read_text()), encoding="utf-8")
        assert command("inspect", "--header-only", "llm").errors == errors


class TestTarget:
    @pytest.mark.parametrize(
        ("target", "errors"),
        [
            ('platform = "linux-x86_64"', []),
            ('platform = "linux-aarch64"', ["device-mismatch"]),
            ('compute-capability = "9.0"', []),
            ('compute-capability = "8.7"', ["device-mismatch"]),
        ],
    )
    def test_a_wrapper_tells_with_no_gpu(self, pytester, gate, target, errors):
        write(pytester, "m.ts", torchscript(engine_entries(plan_bytes())))
        write(pytester, "pytest-trt.toml", f"models.m.target.{target}".encode())
        assert gate("--trt-engine=m.ts", "--trt-gpu=optional", "-k", "target").errors == errors

    def test_a_bare_plan_tells_its_platform_by_loading(self, repo):
        repo.engine("relu")
        repo.configure(f'target.platform = "{HERE}"')
        assert repo.check().outcomes["m.engine::target"] == "passed"
        repo.configure('target.platform = "windows-x86_64"')
        rule = "target-unverified" if repo.has("TensorRT-RTX") else "device-mismatch"
        assert repo.check().errors == [rule]

    @pytest.mark.builder
    def test_a_flag_tells_the_platform(self, pytester, gate):
        MODELS["static"].save(pytester.path / "m.onnx")
        options = ("--trt-onnx=m.onnx", "--trt-gpu=optional", "-k", "target")
        for target, errors in (("windows-x86_64", []), ("linux-x86_64", ["device-mismatch"])):
            write(pytester, "pytest-trt.toml", f'models.m.target.platform = "{target}"'.encode())
            assert gate(*options, "--trt-build=--runtimePlatform=WindowsAMD64").errors == errors


def test_init_finds_wrappers(pytester, command):
    write(pytester, "a.ts", torchscript(engine_entries(plan_bytes())))
    write(pytester, "b.onnx", ep_context(plan_bytes())), write(pytester, "web/c.ts", b"let c")
    llm_folder(pytester.path / "llm", {0: plan_bytes(), 1: plan_bytes()})
    models = command("init").data["models"]
    assert models == {n.partition(".")[0]: {"engine": n} for n in ("llm", "a.ts", "b.onnx")}
