"""With no GPU, a committed manifest stands for an engine that is in a store."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.history import GraphWorker
from support.manifests import dvc_pointer, lfs_pointer, manifest, ship

from pytest_trt.files import manifests, snapshots
from pytest_trt.worker import client

ENGINE, MANIFEST = Path("engines/m.engine"), Path("engines/m.manifest.json")
DVC, TOML = Path("engines/m.engine.dvc"), Path("pytest-trt.toml")
AGAINST = "--trt-against=HEAD"
NARROW = snapshots.loads(
    snapshots.dumps(manifest().contract).replace("[4, 3]", "[2, 3]").encode(), ""
)
everywhere = pytest.mark.parametrize("store", ["pulled", "lfs", "dvc2", "dvc3", "lock", "bucket"])


def put(store, engine=ENGINE):
    """Leave what a checkout has of an engine that is in this store."""
    if store == "lfs":
        engine.write_text(lfs_pointer(engine))
    elif store.startswith("dvc"):
        Path(f"{engine}.dvc").write_text(dvc_pointer(engine, int(store[-1])))
    elif store == "lock":
        outs = dvc_pointer(engine).replace(engine.name, str(engine)).replace("\n", "\n    ")
        Path("dvc.lock").write_text(f"schema: '2.0'\nstages:\n  build:\n    cmd: make\n    {outs}")
    if store not in ("pulled", "lfs"):
        engine.unlink()


def configure(engine=ENGINE, more=""):
    TOML.write_text(f'[models.m]\nengine = "{engine}"\n{more}')


@pytest.fixture
def store():
    return "bucket"


@pytest.fixture
def run(gate, git, monkeypatch, store):
    """Commit a model whose engine is in a store. Return the gate of a machine with no GPU."""
    monkeypatch.setattr(client, "Worker", GraphWorker)
    git("init", "-b", "main")
    ship(ENGINE)
    put(store)
    configure()
    snapshots.write(Path("trt-snapshots/m.json"), manifest().contract)
    git.commit()
    return lambda *arguments: gate("--trt", "--trt-gpu=optional", *arguments)


@everywhere
def test_its_contract_is_judged(run, store):
    verdict = run(AGAINST)
    assert verdict.errors == []
    assert verdict.outcomes[f"{ENGINE}::contract"] == "passed"
    ship(ENGINE, b"two", contract=NARROW)
    put(store)
    assert run().errors == ["profile-narrowed"]


def test_an_update_takes_the_change_and_the_ref_does_not(run):
    ship(ENGINE, b"two", contract=NARROW)
    assert run("--trt-update").errors == []
    assert run().errors == []
    assert run(AGAINST).errors == ["profile-narrowed"]


@pytest.mark.parametrize("store", ["pulled", "lfs", "dvc2", "dvc3", "lock"])
def test_a_pointer_or_a_file_of_another_engine_fails(run, store):
    ENGINE.with_name("other.manifest.json").write_bytes(MANIFEST.read_bytes())
    ship(ENGINE, b"two")
    ENGINE.with_name("other.manifest.json").replace(MANIFEST)
    put(store)
    assert run().errors == ["manifest-mismatch"]


@pytest.mark.parametrize("store", ["dvc3"])
@pytest.mark.parametrize("text", ["outs: [", "outs: []", "<<<<<<< HEAD"])
def test_a_dvc_file_that_does_not_tell(run, text):
    DVC.write_text(text)
    assert run().errors == ["file-unreadable"]


@pytest.mark.parametrize("path", ["engines/n.engine", "engine/m.engine", "engines/m.plan"])
def test_a_mistyped_path(run, path):
    configure(path)
    assert run().errors == ["engine-unverified"]


def test_a_mistyped_path_that_has_the_manifests_name(run):
    ship(Path("engines/fp16.plan"), to="m")
    put("bucket", Path("engines/fp16.plan"))
    assert run().errors == ["engine-unverified"]
    configure("engines/fp16.plan")
    assert run().errors == []


def test_another_engine_needs_a_manifest_of_this_model(run):
    other = Path("engines/other.engine")
    configure(other)
    ship(other, b"two").unlink()
    assert run().errors == ["manifest-mismatch"]
    ship(other, b"two", model="other")
    assert run().errors == ["engine-unverified"]
    ship(other, b"two")
    assert run(AGAINST).errors == []


@pytest.mark.parametrize("engine", [ENGINE, "elsewhere/n.engine"])
def test_deleting_the_manifest_is_no_way_out(run, engine):
    MANIFEST.unlink()
    configure(engine)
    assert run(AGAINST).errors == ["gate-weakened"]


@pytest.mark.parametrize(
    ("change", "rule"),
    [({"contract": None}, "engine-unverified"), ({"plan": 1}, "manifest-invalid")],
)
def test_nor_is_emptying_it(run, change, rule):
    MANIFEST.write_text(json.dumps(json.loads(MANIFEST.read_text()) | change))
    assert run(AGAINST).errors == [rule]


@pytest.mark.parametrize("store", ["pulled"])
def test_with_no_manifest_only_a_change_of_engine_fails(run, git):
    MANIFEST.unlink()
    git.commit()
    assert run(AGAINST).errors == []
    configure("engines/n.engine")
    assert run(AGAINST).errors == ["engine-unverified"]
    ENGINE.rename("engines/n.engine")
    assert run(AGAINST).errors == []


@pytest.mark.parametrize("store", ["lfs"])
def test_an_engine_may_move_to_dvc_but_not_vanish(run):
    ENGINE.unlink()
    assert run(AGAINST).errors == ["model-removed"]
    ship(ENGINE)
    put("dvc3")
    assert run(AGAINST).errors == []


@pytest.mark.parametrize("pattern", ["engines", "engines/*.engine", ENGINE])
def test_a_pattern_selects_an_engine_by_its_manifest(run, gate, pattern):
    ship(ENGINE, contract=NARROW)
    put("bucket")
    assert gate(f"--trt-engine={pattern}", "--trt-gpu=optional").errors == ["profile-narrowed"]


@pytest.mark.parametrize(("batch", "errors"), [(4, 0), (8, 1)])
def test_a_triton_repository_whose_plan_is_in_a_store(run, gate, batch, errors):
    ship(plan := Path("repository/m/1/model.plan"), to="m")
    put("dvc3", plan)
    config = f'backend: "tensorrt"\nmax_batch_size: {batch}'
    Path("repository/m/config.pbtxt").write_text(config)
    TOML.write_text("")
    verdict = gate("--trt-engine=repository", "--trt-gpu=optional")
    assert len(verdict.errors) == errors
    assert "1/m.manifest.json was judged in its place" in verdict.gaps[f"{plan}::triton"]


def test_the_plans_of_a_wrapper(run):
    whole = manifest(engine={"file": "w.ts"})
    for part, contract in enumerate((whole.contract, NARROW)):
        snapshots.write(Path(f"trt-snapshots/w.{part}.json"), whole.contract)
        plan = replace(whole.plan, part=part, parts=2)
        each = replace(whole, model=f"w.{part}", plan=plan, contract=contract)
        Path(f"w.{part}.manifest.json").write_bytes(manifests.dumps(each))
    configure(more='[models.w]\nengine = "w.ts"')
    assert run().finding("profile-narrowed")["model"] == "w.1"


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("accepts = [{ x = [8, 3] }]", "shape-not-accepted"),
        ('target.tensorrt = "10.3"', "version-mismatch"),
        ('target.compute-capability = "8.6"', "device-mismatch"),
        ('target.platform = "linux-aarch64"', "device-mismatch"),
        ('onnx = "pytest-trt.toml"\nreference = false', "engine-stale"),
    ],
)
def test_the_models_settings_are_judged_by_it(run, setting, rule):
    configure(more=setting)
    assert run().errors == [rule]


def test_a_users_assertions_get_its_bindings(run, pytester):
    pytester.makepyfile("""
        from pytest_trt import assert_accepts
        def test_it(trt_binding_report, trt_snapshot):
            assert_accepts(trt_binding_report, x=[4, 3])
            assert trt_binding_report == trt_snapshot
    """)
    assert "1 passed" in run("-k", "test_it").output


@pytest.mark.parametrize(
    ("store", "rule"), [("lfs", "file-lfs-pointer"), ("dvc3", "file-unreadable")]
)
def test_with_a_gpu_the_engine_has_to_be_fetched(run, rule):
    assert run("-p", "support.replay").errors == [rule]


@pytest.mark.parametrize("url", ["s3://bucket/m.engine", "https://host/m.engine?token=hunter2"])
def test_a_url_is_refused(run, gate, url):
    configure(url)
    for verdict in (run(), gate(f"--trt-engine=m={url}")):
        assert verdict.status == 4
        assert "Download it first" in verdict.output
        assert "hunter2" not in verdict.output


def test_the_engine_of_a_model_that_still_names_it(run):
    ship(other := Path("engines/n.engine"), b"two", model="n")
    snapshots.write(Path("trt-snapshots/n.json"), manifest().contract)
    configure(other, f'[models.n]\nengine = "{other}"')
    assert run().finding("engine-unverified")["model"] == "m"
    MANIFEST.unlink()
    assert run().errors == ["engine-unverified"]


@pytest.mark.parametrize(
    ("folder", "title", "stage", "out"),
    [
        (".", "b", "{wdir: engines}", "m.engine"),
        (".", "b@engines", "{foreach: [engines], do: {wdir: '${item}'}}", "m.engine"),
        ("pipe", "b", "{cmd: make}", "../engines/m.engine"),
    ],
)
def test_a_stage_of_dvc_in_any_folder(run, git, folder, title, stage, out):
    for each in (".dvc", folder):
        Path(each).mkdir(exist_ok=True)
    Path(folder, "dvc.yaml").write_text(f"stages:\n  b: {stage}")
    lock, md5 = Path(folder, "dvc.lock"), manifests.read(MANIFEST, "").engine.md5
    lock.write_text(f"stages:\n  {title}:\n    outs:\n    - path: {out}\n      md5: {md5}")
    git.commit()
    assert run(AGAINST).errors == []
    lock.write_text(lock.read_text().replace(md5, "0" * 32))
    assert run().errors == ["manifest-mismatch"]
    lock.unlink()
    assert run(AGAINST).errors == ["model-removed"]


@pytest.mark.parametrize(
    ("store", "rule"), [("lfs", "file-lfs-pointer"), ("dvc3", "engine-unverified")]
)
def test_a_pointer_needs_a_manifest(run, rule):
    MANIFEST.unlink()
    assert run().errors == [rule]


@pytest.mark.parametrize("store", ["lfs", "dvc3"])
def test_the_onnx_model_may_be_in_the_store_too(run, store):
    (onnx := Path("m.onnx")).write_text("graph 1")
    ship(ENGINE, onnx=(manifests.hashed(onnx, md5=True),))
    put(store)
    put(store, onnx)
    configure(more='onnx = "m.onnx"')
    assert run(AGAINST).errors == []
    onnx.write_text("graph 2")
    put(store, onnx)
    assert run().errors == ["engine-stale"]
    ship(ENGINE, b"two", to="other").unlink()
    put(store)
    assert run().errors == ["manifest-mismatch"]


def test_a_manifest_that_has_not_run_does_not_replace_one_that_has(run, git):
    ship(ENGINE, ran_on=None)
    assert run(AGAINST).errors == ["engine-not-run"]
    git.commit()
    assert run(AGAINST).errors == []


def test_a_plugin_library_that_has_changed(run):
    (library := Path("libp.so")).write_text("code")
    ship(ENGINE, plugins=(manifests.hashed(library),))
    configure(more='plugins = ["libp.so"]')
    assert run().errors == []
    library.write_text("other code")
    assert run().errors == ["plugin-changed"]
