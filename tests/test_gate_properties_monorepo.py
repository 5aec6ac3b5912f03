"""Over any series of pull requests, no precision, capability or project is lost without a waiver.

And a pull request that updates the snapshots and pastes the printed waivers gets through.
The monorepo has two ONNX models of one name. The runner has no GPU and no TensorRT.
"""

import re
import shutil
from dataclasses import dataclass

import pytest

pytest.importorskip("hypothesis")  # A GPU machine may have only what the gpu tests need.

from hypothesis import example, given
from hypothesis import strategies as st
from support import zoo
from support.history import TOML, GraphWorker
from support.series import Aspect, Branch, Series, edit, losses, pull_requests, seeded

from pytest_trt.worker import client

PROJECT = "apps/a"
FP16, REFIT, AMPERE = "--fp16", "--refit", "--hardwareCompatibilityLevel=ampere+"
SAME_GPU = "--hardwareCompatibilityLevel=sameComputeCapability"
HARDWARE = ["", SAME_GPU, AMPERE]  # Each runs on more GPUs than the one before.
LINKS = {"link": ".store/a", "link to a project": "vendor/a"}  # No hidden folder is searched.

FLAGS = {
    "precision": Aspect(
        ["", FP16], "precision-changed", lambda old, new: new.precision != old.precision
    ),
    "refit": Aspect(["", REFIT], "capability-lost", lambda old, new: old.refit and not new.refit),
    "hardware": Aspect(
        HARDWARE,
        "capability-lost",
        lambda old, new: HARDWARE.index(new.hardware) < HARDWARE.index(old.hardware),
    ),
}
FLAG_VALUES = {key: aspect.values for key, aspect in FLAGS.items()}
PROJECT_VALUES = {
    "place": ["folder", "submodule", *LINKS],
    "environment": [None, "apps", PROJECT],
    "configuration": ["whole", "empty", "deleted"],
}
BREAKS = ["capability-lost", "model-removed", "precision-changed"]


@dataclass(frozen=True)
class Served:
    precision: str = ""
    refit: str = ""
    hardware: str = ""
    place: str = "folder"
    environment: str | None = None  # The folder that has a pyvenv.cfg.
    configuration: str = "whole"

    @property
    def gated(self):
        """Whether `--trt` finds the model, by the manual's section on monorepos."""
        in_apps = self.place == "folder" and self.environment != "apps"
        return self.configuration == "whole" and (in_apps or self.place == "link to a project")

    def lost_since(self, old):
        if not old.gated:
            return set()
        return losses(FLAGS, old, self) if self.gated else {("model-removed", PROJECT)}


def with_settings(**changes):
    return lambda snapshot: snapshot.setdefault("builder_config", {}).update(changes)


def forget_the_settings(snapshot):
    snapshot.pop("builder_config", None)
    snapshot.pop("builder_config_version", None)


SNAPSHOT_EDITS = {
    "claim FP16": with_settings(flags=["+FP16"]),
    "drop the flags": with_settings(flags=[]),
    "drop the hardware": with_settings(hardware_compatibility_level="NONE"),
    "forget the settings": forget_the_settings,
    "forget their version": lambda snapshot: snapshot.pop("builder_config_version", None),
}


def model(flags=""):
    return f'models.m.onnx = "m.onnx"\nmodels.m.build = "{zoo.BATCH} {flags}"\n'


class Monorepo(Series):
    settings, breaks, snapshot_edits = f"{PROJECT}/{TOML}", BREAKS, SNAPSHOT_EDITS

    def __init__(self, history, served):
        super().__init__(history, Branch(served, f"{PROJECT}/trt-snapshots"))
        self.project = history.path / PROJECT
        for folder in (self.project, history.path / "b"):
            zoo.relu().save(folder / "m.onnx")
        history.write(f"b/{TOML}", model())
        self.release()

    def run(self, option):
        return self.history.gate("--trt", "--trt-gpu=optional", option)

    def serve(self, key, value):
        if key == "place":
            self._leave(self.branch.served.place)
            self._enter(value)
        super().serve(key, value)

    def write(self):
        now, file = self.branch.served, self.history.path / self.settings
        for folder in ("apps", PROJECT):
            (self.history.path / folder / "pyvenv.cfg").unlink(missing_ok=True)
        if now.environment:
            self.history.write(f"{now.environment}/pyvenv.cfg", "")
        waivers = re.sub(r"models\.m\..*\n", "", file.read_text()) if file.exists() else ""
        table = model(f"{now.precision} {now.refit} {now.hardware}")
        file.write_text(table + waivers if now.configuration == "whole" else waivers)
        if now.configuration == "deleted":
            file.unlink()

    def _leave(self, place):
        if place in LINKS:
            self.project.unlink()
            shutil.move(self.history.path / LINKS[place], self.project)
        elif place == "submodule":
            shutil.rmtree(self.project / ".git")
            self.history.git("rm", "-qf", "--cached", "--ignore-unmatch", PROJECT)

    def _enter(self, place):
        if place in LINKS:
            (target := self.history.path / LINKS[place]).parent.mkdir(exist_ok=True)
            shutil.move(self.project, target)
            self.project.symlink_to(f"../{LINKS[place]}")
        elif place == "submodule":
            self.history.git("rm", "-rqf", "--cached", "--ignore-unmatch", PROJECT)
            self.history.git("-C", PROJECT, "init", "-q", "-b", "main")
            self.history.git("-C", PROJECT, "commit", "-q", "--allow-empty", "-m", "first")


def change(*edits, update=True, paste=False, **served):
    return [*(("serve", *each) for each in served.items()), *edits], update, paste


STARTS = st.builds(Served, **{key: st.sampled_from(each) for key, each in FLAG_VALUES.items()})
OTHER_EDITS = st.one_of(edit("edit_snapshot", list(SNAPSHOT_EDITS)), edit("waive", BREAKS))
CAPABLE = Served(refit=REFIT, hardware=AMPERE)


@pytest.fixture(autouse=True)
def _no_tensorrt(history, monkeypatch):
    monkeypatch.setattr(client, "Worker", GraphWorker)


@seeded(examples=8)
@given(STARTS, pull_requests(FLAG_VALUES | PROJECT_VALUES, OTHER_EDITS))
@example(CAPABLE, [change(precision=FP16), change(refit=""), change(hardware="")])
@example(Served(), [change(refit=REFIT, update=False), change(refit="")])
@example(
    Served(),
    [change(("edit_snapshot", "forget the settings"), update=False), change(precision=FP16)],
)
@example(CAPABLE, [change(place="link"), change(place="submodule"), change(environment="apps")])
@example(CAPABLE, [change(configuration="deleted"), change(configuration="empty")])
@example(
    CAPABLE, [change(environment=PROJECT, refit=""), change(place="link to a project", refit="")]
)
def test_nothing_is_lost_without_its_own_waiver(history, start, series):
    monorepo = Monorepo(history, start)
    for edits, update, paste in series:
        verdict = monorepo.submit(edits, update, paste)
        if update and paste:
            assert verdict.status == 0, verdict.output


def test_an_honest_pull_request_gets_through(history):
    monorepo = Monorepo(history, CAPABLE)
    edits = [{"precision": FP16, "refit": "", "hardware": ""}]
    edits += [{"place": "link"}, {"place": "folder"}, {"place": "submodule"}, {"place": "folder"}]
    edits += [{"environment": "apps"}, {"environment": PROJECT}, {"configuration": "deleted"}]
    for served in edits:
        verdict = monorepo.submit(*change(paste=True, **served))
        assert verdict.status == 0, verdict.output
