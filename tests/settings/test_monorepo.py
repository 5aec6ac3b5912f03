"""Each model obeys the configuration nearest to it."""

import shutil

import pytest

TOML = "pytest-trt.toml"
MODEL = 'models.model.engine = "model.engine"\n'
SELECTIONS = ["--trt", "--trt-engine=.", "--trt-engine=*/*.engine"]


@pytest.fixture
def two(history):
    """Two projects, whose models have one name and differ."""
    history.engine("a/model.engine"), history.engine("b/model.engine", width=10)
    history.write(f"a/{TOML}", MODEL)
    history.write("b/pyproject.toml", f"[tool.pytest-trt]\n{MODEL}")
    history.release("--trt")
    return history


@pytest.mark.parametrize("select", [*SELECTIONS, "--trt-engine=a/model.engine"])
def test_its_settings_apply(two, select):
    assert two.run(select).rules() == []
    two.write(f"a/{TOML}", MODEL + "models.model.accepts = [{ x = [64, 84] }]")
    verdict = two.run(select)
    assert verdict.ids("failed") == ["a/model.engine::accepts"]
    assert verdict.finding("shape-not-accepted")["file"] == "a/trt-snapshots/model.json"


def test_a_run_from_within_or_beside_it_uses_the_same_snapshot(two, monkeypatch):
    monkeypatch.chdir("a")
    verdict = two.run("--trt")
    assert (verdict.rules(), len(verdict.data["models"])) == ([], 1)
    assert two.run("--trt-engine=../b/model.engine").rules() == []


def test_its_waivers_and_levels_cover_no_other_project(two, command):
    two.engine("a/model.engine", batch=8), two.engine("b/model.engine", batch=8, width=10)
    two.paste(two.judge("--trt-engine=a"))
    verdict = two.judge("--trt")
    assert verdict.ids("failed") == ["b/model.engine::contract"]
    assert [(f["model"], f["rule"], f["level"]) for f in verdict.data["findings"]] == [
        ("a/model", "profile-narrowed", "info"),
        ("b/model", "profile-narrowed", "error"),
        ("a/model", "waiver-added", "warning"),
    ]
    two.paste(verdict)
    assert two.judge("--trt").status == 0


def test_the_commands_agree(two, command):
    two.write(f"a/{TOML}", MODEL + 'rules.profile-narrowed = "warning"')
    two.engine("a/model.engine", batch=8)
    verdict = command("diff", "a/trt-snapshots/model.json", "a/model.engine")
    assert (verdict.status, verdict.rules()) == (0, ["profile-narrowed"])
    two.run("--trt", "--trt-report=all.json")
    assert "contract-differs" not in command("report", "all.json").rules()


@pytest.mark.parametrize("select", SELECTIONS)
def test_a_deleted_project(two, select):
    shutil.rmtree("a")
    assert two.judge(select).errors == ["model-removed"]


@pytest.mark.parametrize("select", SELECTIONS[1:])
def test_a_project_whose_engine_was_not_built(two, select):
    (two.path / "a/model.engine").unlink()
    assert two.judge(select).errors == ["model-removed"]
    assert two.judge("--trt-engine=b").rules() == []


@pytest.mark.parametrize("select", SELECTIONS)
def test_a_moved_project_removes_nothing_and_stays_bound(two, select):
    two.git("mv", "a", "c")
    assert two.judge(select).rules() == []
    two.engine("c/model.engine", batch=8)
    assert two.judge(select).errors == ["profile-narrowed"]


def test_deleting_the_configuration_does_not_make_the_model_new(two):
    two.write(f"a/{TOML}", MODEL + "models.model.guard-bytes = true")
    two.engine("root.engine")
    two.release("--trt-engine=.")
    (two.path / "a" / TOML).unlink()
    two.engine("a/model.engine", batch=8)
    assert two.judge("--trt-engine=.").errors == ["profile-narrowed", "gate-weakened"]


def test_adding_a_configuration_does_not_make_the_model_new(history):
    history.engine("a/m.engine")
    history.write(TOML, "models.m.guard-bytes = true")
    history.release("--trt-engine=.")
    history.write(f"a/{TOML}", "[models.m]")
    history.engine("a/m.engine", batch=8)
    verdict = history.judge("--trt-engine=.")
    assert verdict.errors == ["profile-narrowed", "gate-weakened", "settings-unused"]
    assert f"{TOML} does not apply to a/m.engine" in verdict.finding("settings-unused")["message"]


def test_a_model_that_only_the_root_configures_stays_the_roots(history):
    history.engine("a/m.engine")
    history.write(TOML, "models.m.accepts = [{ x = [64, 84] }]")
    history.write(f"a/{TOML}", "")
    verdict = history.run("--trt-engine=a", "--trt-update")
    assert verdict.rules() == ["shape-not-accepted"]
    history.write(f"a/{TOML}", 'rules.profile-opt-changed = "error"')
    assert history.run("--trt-engine=a").errors == ["shape-not-accepted", "settings-unused"]


def test_the_roots_model_of_the_same_name_is_another_model(two):
    two.engine("model.engine", width=3), two.write(TOML, MODEL), two.write(f"a/{TOML}", "")
    verdict = two.run("--trt-engine=.", "--trt-update")
    assert [update["file"] for update in verdict.data["updates"]] == ["trt-snapshots/model.json"]
    assert verdict.rules() == []


def test_one_snapshot_folder_cannot_hold_both(two):
    assert "would share the snapshot" in two.run("--trt", "--trt-snapshot-dir=all").output


def test_what_is_not_a_project(two):
    for folder in (".hidden", "env/lib", "node_modules/x", "vendor"):
        two.write(f"{folder}/{TOML}", "not toml")
    two.write("env/pyvenv.cfg", ""), two.write("vendor/.git", "")
    two.write("template/pyproject.toml", "{{ cookiecutter }}")
    assert two.run("--trt").status == 0
    two.write(f"c/{TOML}", "not toml")
    assert f"c/{TOML} is not valid TOML" in two.run("--trt").output


@pytest.mark.parametrize(
    ("names", "chosen"),
    [(["model"], "ab"), (["b/model"], "b"), (["a/*"], "a"), (["a/m*", "b/model"], "ab")],
)
def test_models_are_selected_by_name(two, names, chosen):
    verdict = two.run(*(f"--trt-model={name}" for name in names), "--trt-against=HEAD")
    assert (verdict.status, verdict.rules()) == (0, [])
    assert [model["id"] for model in verdict.data["models"]] == [
        f"{p}/model.engine" for p in chosen
    ]


def test_a_name_that_selects_nothing_is_an_error(two):
    verdict = two.run("--trt-model=model", "--trt-model=modle")
    assert verdict.status == 4
    assert "Did you mean model?" in verdict.output


def test_an_engine_that_is_not_built_is_not_verified_where_the_gpu_is_optional(two):
    (two.path / "b/model.engine").unlink()
    assert two.run("--trt").status == 4
    verdict = two.run("--trt", "--trt-gpu=optional", "--trt-against=HEAD")
    assert (verdict.data["verdict"], verdict.rules()) == ("incomplete", [])
    assert "has not been built.\n    b/model.engine: file, load, contract" in verdict.output
    snapshot = two.path / "b/trt-snapshots/model.json"
    snapshot.write_text(snapshot.read_text().replace("32", "8"))
    assert two.run("--trt", "--trt-gpu=optional", "--trt-against=HEAD").errors == [
        "profile-narrowed"
    ]


def test_plain_pytest_skips_what_needs_a_model_and_any_option_is_strict(two, pytester):
    pytester.makepyfile("def test_it(trt_engine): pass\ndef test_other(): pass")
    result = pytester.runpytest("-rs")
    result.assert_outcomes(passed=1, skipped=1)
    assert "This test needs a model" in str(result.stdout)
    pytester.runpytest("--trt-gpu=optional").assert_outcomes(passed=1, errors=1)


def test_the_waiver_for_one_removed_project_covers_no_other(two):
    two.engine("c/other.engine"), two.write(f"c/{TOML}", 'models.other.engine = "other.engine"')
    two.release("--trt")
    shutil.rmtree("a")
    two.paste(two.judge("--trt"))
    assert two.judge("--trt").status == 0
    two.git.commit()
    shutil.rmtree("b")
    assert two.judge("--trt").errors == ["model-removed"]


def test_both_projects_move_at_once(two):
    (two.path / "apps").mkdir()
    shutil.move("a", "apps"), shutil.move("b", "apps")
    assert two.judge("--trt").rules() == []
    two.engine("apps/b/model.engine", width=84)
    assert two.judge("--trt").ids("failed") == ["apps/b/model.engine::contract"]


class TestLeavingTheGate:
    @pytest.fixture(params=["submodule", "link", "environment", "conda"])
    def left(self, request, two, tmp_path_factory):
        """The project apps/a is still there, and the search for projects no longer finds it."""
        (two.path / "apps").mkdir()
        shutil.move("a", "apps")
        two.git.commit()
        if request.param == "submodule":
            two.git("rm", "-rq", "--cached", "apps/a")
            two.git("-C", "apps/a", "init")
            two.git("-C", "apps/a", "commit", "--allow-empty", "-m", "first")
        elif request.param == "link":
            moved = shutil.move("apps/a", tmp_path_factory.mktemp("outside"))
            (two.path / "apps/a").symlink_to(moved)
        else:
            two.write("apps/conda-meta/x" if request.param == "conda" else "apps/pyvenv.cfg", "")
        return two

    def test_it_needs_a_waiver_once(self, left):
        verdict = left.judge("--trt")
        assert verdict.errors == ["model-removed"]
        assert "no longer checked" in verdict.finding("model-removed")["message"]
        left.paste(verdict)
        assert left.judge("--trt").status == 0
        left.git.commit()
        left.write(TOML, "")
        assert left.judge("--trt").rules() == []

    def test_it_can_come_back(self, left):
        left.git.commit()
        left.git("rm", "-rqf", "--cached", "apps")
        shutil.rmtree("apps")
        left.git("checkout", "HEAD~", "--", "apps")
        left.engine("apps/a/model.engine")
        verdict = left.judge("--trt")
        assert verdict.status == 0, verdict.output
        assert "apps/a/model.engine::contract" in verdict.ids("passed")

    def test_a_copy_in_place_of_a_link_is_not_new(self, two):
        shutil.move("a", ".store")
        (two.path / "a").symlink_to(".store")
        two.git.commit()
        (two.path / "a").unlink()
        shutil.copytree(".store", "a")
        assert two.judge("--trt").rules() == []
        two.engine("a/model.engine", batch=8)
        assert two.judge("--trt").errors == ["profile-narrowed"]

    def test_a_run_of_another_project_does_not_miss_it(self, left):
        assert left.judge("--trt-engine=b").rules() == []

    def test_a_project_that_is_an_environment_too_is_still_checked(self, two):
        (
            two.write("a/pyvenv.cfg", ""),
            two.write(f"a/lib/python3/site-packages/x/{TOML}", "not toml"),
        )
        assert two.judge("--trt").rules() == []
        two.engine("a/model.engine", batch=8)
        assert two.judge("--trt").errors == ["profile-narrowed"]

    def test_a_link_at_its_old_place_does_not_make_it_new(self, two):
        shutil.move("a", "c")
        (two.path / "a").symlink_to("c")
        assert two.judge("--trt").rules() == []
        two.engine("c/model.engine", batch=8)
        assert two.judge("--trt").errors == ["profile-narrowed"]
