"""Over any series of pull requests, no request is lost without a waiver for that very change.

The project starts with no settings, and has two replayed engines. Triton serves m.

To add a kind of edit, give `Served` a field, write it in `Repository.write`, and give `ASPECTS` its
values, its rule, and when a change of it loses something.
"""

import re
import shutil
from dataclasses import dataclass

import pytest

pytest.importorskip("hypothesis")  # A GPU machine may have only what the gpu tests need.

from hypothesis import example, given
from hypothesis import strategies as st
from support.series import Aspect, Branch, Series, edit, losses, pull_requests, seeded

TOML, PLAN, CONFIG = "pytest-trt.toml", "models/m/1/model.plan", "models/m/config.pbtxt"


@dataclass(frozen=True)
class Served:
    width: int = 84
    batch: int = 8  # The engine's largest.
    limit: int = 8  # The config's, where that is lower.
    labels: tuple[str, ...] = ()
    present: bool = True
    # Of the model `pool`. Triton could not batch a model that drops rows.
    rows: int = 8  # The largest input's.
    stride: int = 1  # Inside the model. It shows only in the output for many rows.

    @property
    def max_batch_size(self):
        return min(self.batch, self.limit)

    def lost_since(self, old):
        keys = ASPECTS if old.present and self.present else ["present", "rows", "stride"]
        return losses({key: ASPECTS[key] for key in keys}, old, self)


ASPECTS = {
    "width": Aspect([84, 85, 7], "dimension-changed", lambda old, new: new.width != old.width),
    "batch": Aspect(
        [3, 4, 8, 16], "profile-narrowed", lambda old, new: new.batch < old.max_batch_size
    ),
    "limit": Aspect(
        [2, 4, 8, 16],
        "served-contract-changed",
        lambda old, new: new.max_batch_size < min(old.max_batch_size, new.batch),
    ),
    "rows": Aspect([8, 16], "profile-narrowed", lambda old, new: new.rows < old.rows),
    # With fewer rows, nothing tells what the old model gave. The gate lists that as a gap.
    "stride": Aspect(
        [1, 2],
        "dimension-changed",
        lambda old, new: new.stride != old.stride and new.rows >= old.rows,
    ),
    "labels": Aspect(
        [(), ("cat", "dog"), ("dog", "cat")],
        "labels-changed",
        lambda old, new: bool(old.labels) and new.labels != old.labels,
    ),
    "present": Aspect(
        [False, True], "model-removed", lambda old, new: old.present and not new.present
    ),
}
BREAKS = sorted({aspect.rule for aspect in ASPECTS.values()})
OTHER_RULES = ["snapshot-missing", "snapshot-invalid", "file-empty", "check-not-run"]


def with_batch(batch):
    def change(snapshot):
        for tensor in snapshot["tensors"]:
            tensor["profiles"][0]["max"][0] = batch

    return change


SNAPSHOT_EDITS = {
    "narrow": with_batch(3),
    "widen": with_batch(16),
    "drop the labels": lambda snapshot: snapshot.pop("labels", None),
    "forget a type": lambda snapshot: snapshot["tensors"][1].update(dtype="unknown"),
}


class Repository(Series):
    settings, breaks, snapshot_edits = TOML, BREAKS, SNAPSHOT_EDITS

    def __init__(self, history):
        super().__init__(history, Branch(Served(), "snapshots"))
        history.write(TOML, "")
        self.release()

    def run(self, option):
        folder = f"--trt-snapshot-dir={self.branch.folder}"
        return self.history.run("--trt-engine=models", folder, option)

    def write(self):
        now = self.branch.served
        shutil.rmtree("models/m", ignore_errors=True)
        settings = re.sub(r"models\.m\..*\n", "", (self.history.path / TOML).read_text())
        if now.present and now.labels:
            self.history.write("models/m/labels.txt", "\n".join(now.labels))
            settings = f'models.m.labels = "models/m/labels.txt"\n{settings}'
        self.history.write(TOML, settings)
        self.history.engine("models/pool.engine", now.rows, stride=now.stride)
        if now.present:
            self.history.engine(PLAN, now.batch, now.width)
            self.history.write(CONFIG, f'backend: "tensorrt" max_batch_size: {now.max_batch_size}')

    def lower(self, rule):
        if f"rules.{rule}" not in (text := (self.history.path / TOML).read_text()):
            self.history.write(TOML, f'rules.{rule} = "info"\n{text}')

    def damage(self, file, content):
        path = self.history.path / file.format(self.branch.folder)
        if path.parent.exists():
            path.unlink(missing_ok=True) if content is None else path.write_text(content)

    def move(self, folder, keep):
        if folder != self.branch.folder and not (self.history.path / folder).exists():
            if not keep and (self.history.path / self.branch.folder).exists():
                shutil.move(self.branch.folder, folder)
            self.branch.folder = folder


VALUES = {key: aspect.values for key, aspect in ASPECTS.items()}
OTHER_EDITS = st.one_of(
    edit("waive", [*BREAKS, *OTHER_RULES]),
    edit("lower", [*BREAKS, *OTHER_RULES]),
    edit("edit_snapshot", list(SNAPSHOT_EDITS)),
    edit("damage", ["{}/m.json", PLAN, CONFIG], [None, "", "{"]),
    edit("damage", [f"models/{TOML}"], [None, ""]),
    edit("move", ["snapshots", "contracts", "trt-snapshots"], [False, True]),
)


@seeded(examples=8)
@given(pull_requests(VALUES, OTHER_EDITS))
@example(
    [
        ([("serve", "width", 85), ("waive", "dimension-changed")], True, False),
        ([("serve", "width", 7)], True, False),
    ]
)
@example([([("lower", "profile-narrowed")], True, True), ([("serve", "batch", 3)], True, False)])
@example([([("serve", "rows", 16), ("serve", "stride", 2)], True, False)])
@example(
    [
        ([("serve", "batch", 16), ("serve", "limit", 16)], False, False),
        ([("serve", "batch", 8)], False, False),
    ]
)
@example(
    [
        ([("serve", "labels", ("cat", "dog"))], False, False),
        ([("serve", "labels", ("dog", "cat"))], False, False),
    ]
)
@example([([("edit_snapshot", "narrow")], False, False), ([("serve", "batch", 3)], True, False)])
def test_no_request_is_lost_without_its_own_waiver(history, series):
    repository = Repository(history)
    for pull_request in series:
        repository.submit(*pull_request)


def test_an_honest_pull_request_gets_through(history):
    """Or else the property above would hold for a gate that is always red."""
    repository = Repository(history)
    edits = [("width", 85), ("limit", 4), ("batch", 3), ("batch", 16), ("stride", 2)]
    edits += [("labels", ("cat", "dog")), ("labels", ("dog", "cat")), ("present", False)]
    for key, value in edits:
        verdict = repository.submit([("serve", key, value)], update=True, paste=True)
        assert verdict.status == 0, verdict.output
