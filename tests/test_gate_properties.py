"""Over any series of pull requests, no request is lost without a waiver for that very change.

The test keeps its own account of what is served and of what each waiver was given for. The project
starts with no settings. Set EXAMPLES for a longer search.

To add a kind of edit, give `Served` a field, write it in `Repository.serve`, and give `ASPECTS` its
values, its rule, and when a change of it loses something.
"""

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pytest

pytest.importorskip("hypothesis")  # A GPU machine may have only what the gpu tests need.

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

TOML, PLAN, CONFIG = "pytest-trt.toml", "models/m/1/model.plan", "models/m/config.pbtxt"


@dataclass(frozen=True)
class Served:
    width: int = 84
    batch: int = 8  # The engine's largest.
    limit: int = 8  # The config's, where that is lower.
    stride: int = 1  # Inside the model. It shows only in the output of a large batch.
    labels: tuple[str, ...] = ()
    present: bool = True

    @property
    def max_batch_size(self):
        return min(self.batch, self.limit)

    def lost_since(self, old):
        """Return each change that has lost a request: the rule, the field and both values."""
        keys = ASPECTS if self.present else ["present"]
        return {
            (ASPECTS[key].rule, key, getattr(old, key), getattr(self, key))
            for key in (keys if old.present else ())
            if ASPECTS[key].loses(old, self)
        }


@dataclass(frozen=True)
class Aspect:
    values: list
    rule: str
    loses: Callable[[Served, Served], bool]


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
    # With a smaller batch, nothing tells what the old model gave. The gate lists that as a gap.
    "stride": Aspect(
        [1, 2],
        "dimension-changed",
        lambda old, new: new.stride != old.stride and new.batch >= old.batch,
    ),
    "labels": Aspect(
        [(), ("cat", "dog"), ("dog", "cat")],
        "labels-changed",
        lambda old, new: bool(old.labels) and new.labels != old.labels,
    ),
    "present": Aspect([False, True], "model-removed", lambda old, new: not new.present),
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


@dataclass
class Branch:
    served: Served = field(default_factory=Served)
    folder: str = "snapshots"
    approved: frozenset = frozenset()  # The changes that a printed waiver was pasted for.
    blanket: frozenset = frozenset()  # The rules that this branch has waived with no `change`.


class Repository:
    def __init__(self, history):
        self.history, self.main, self.branch = history, Branch(), Branch()
        history.git("update-ref", "-d", "HEAD")
        history.git("rm", "-rq", "--cached", "--ignore-unmatch", ".")
        history.git("clean", "-fdxq", "--exclude=.gitignore")
        history.write(TOML, "")
        history.engine("models/other/1/model.plan")
        self.serve()
        self.run("--trt-update")
        history.git.commit()

    def run(self, option):
        folder = f"--trt-snapshot-dir={self.branch.folder}"
        return self.history.run("--trt-engine=models", folder, option)

    def serve(self, key=None, value=None):
        self.branch.served = now = replace(self.branch.served, **{key: value} if key else {})
        shutil.rmtree("models/m", ignore_errors=True)
        settings = re.sub(r"models\.m\..*\n", "", (self.history.path / TOML).read_text())
        if now.present and now.labels:
            self.history.write("models/m/labels.txt", "\n".join(now.labels))
            settings = f'models.m.labels = "models/m/labels.txt"\n{settings}'
        self.history.write(TOML, settings)
        if now.present:
            self.history.engine(PLAN, now.batch, now.width, stride=now.stride)
            self.history.write(CONFIG, f'backend: "tensorrt" max_batch_size: {now.max_batch_size}')

    def waive(self, rule):
        number = (self.history.path / TOML).stat().st_size
        waiver = f'model = "m"\nrule = "{rule}"\nreason = "{number}"\nexpires = 2999-01-01\n'
        self._configure(after=f"\n[[waivers]]\n{waiver}")
        self.branch.blanket |= {rule}

    def lower(self, rule):
        if f"rules.{rule}" not in (self.history.path / TOML).read_text():
            self._configure(before=f'rules.{rule} = "info"\n')

    def damage(self, file, content):
        path = self.history.path / file.format(self.branch.folder)
        if path.parent.exists():
            path.unlink(missing_ok=True) if content is None else path.write_text(content)

    def edit_snapshot(self, name):
        path = self.history.path / self.branch.folder / "m.json"
        if path.exists() and "tensors" in path.read_text():
            SNAPSHOT_EDITS[name](snapshot := json.loads(path.read_text()))
            path.write_text(json.dumps(snapshot))

    def move(self, folder, keep):
        if folder != self.branch.folder and not (self.history.path / folder).exists():
            if not keep and (self.history.path / self.branch.folder).exists():
                shutil.move(self.branch.folder, folder)
            self.branch.folder = folder

    def submit(self, update, paste):
        """Open a pull request. Merge it if it is green, and else close it."""
        main, branch = self.main, self.branch
        lost = branch.served.lost_since(main.served)
        if update:
            self.run("--trt-update")
        verdict = self.run("--trt-against=HEAD")
        # A reviewer who lets a level be lowered has approved all later breaks of that rule.
        if paste and verdict.errors and set(verdict.errors) <= set(BREAKS):
            self.history.paste(verdict)
            branch.approved |= {change for change in lost if change[0] in verdict.errors}
            verdict = self.run("--trt-against=HEAD")
        if verdict.status == 0:
            assert not {c for c in lost - branch.approved if c[0] not in branch.blanket}
            self.history.git.commit()
            self.main = replace(branch, blanket=frozenset())
        else:
            self.history.git("checkout", "-q", "--", ".")
            self.history.git("clean", "-fdq")
        self.branch = replace(self.main)
        self.serve()
        return verdict.status == 0

    def _configure(self, before="", after=""):
        self.history.write(TOML, before + (self.history.path / TOML).read_text() + after)


def edit(name, *arguments):
    return st.tuples(st.just(name), *map(st.sampled_from, arguments))


MODEL_EDITS = st.one_of([edit("serve", [key], aspect.values) for key, aspect in ASPECTS.items()])
OTHER_EDITS = st.one_of(
    edit("waive", [*BREAKS, *OTHER_RULES]),
    edit("lower", [*BREAKS, *OTHER_RULES]),
    edit("edit_snapshot", list(SNAPSHOT_EDITS)),
    edit("damage", ["{}/m.json", PLAN, CONFIG], [None, "", "{"]),
    edit("damage", [f"models/{TOML}"], [None, ""]),
    edit("move", ["snapshots", "contracts", "trt-snapshots"], [False, True]),
)
PULL_REQUESTS = st.tuples(
    st.builds(list.__add__, st.lists(MODEL_EDITS, max_size=2), st.lists(OTHER_EDITS, max_size=2)),
    st.sampled_from([True, True, True, False]),
    st.booleans(),
)


@settings(
    max_examples=int(os.getenv("EXAMPLES", "8")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(PULL_REQUESTS, min_size=3, max_size=6))
@example(
    [
        ([("serve", "width", 85), ("waive", "dimension-changed")], True, False),
        ([("serve", "width", 7)], True, False),
    ]
)
@example([([("lower", "profile-narrowed")], True, True), ([("serve", "batch", 3)], True, False)])
@example([([("serve", "batch", 16), ("serve", "stride", 2)], True, False)])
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
def test_no_request_is_lost_without_its_own_waiver(history, pull_requests):
    repository = Repository(history)
    for edits, update, paste in pull_requests:
        for name, *arguments in edits:
            getattr(repository, name)(*arguments)
        repository.submit(update, paste)


def test_an_honest_pull_request_gets_through(history):
    """Or else the property above would hold for a gate that is always red."""
    repository = Repository(history)
    edits = [("width", 85), ("limit", 4), ("batch", 3), ("batch", 16), ("stride", 2)]
    edits += [("labels", ("cat", "dog")), ("labels", ("dog", "cat")), ("present", False)]
    for edit in edits:
        repository.serve(*edit)
        assert repository.submit(update=True, paste=True), edit
