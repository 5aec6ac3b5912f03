"""Over any series of pull requests, no request is lost without a waiver for that very change.

The test keeps its own account of what is served and of what each waiver was given for.
Set EXAMPLES for a longer search.
"""

import os
import shutil
from dataclasses import dataclass, field, replace

import pytest

pytest.importorskip("hypothesis")  # A GPU machine may have only what the gpu tests need.

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

TOML, PLAN, CONFIG = "pytest-trt.toml", "models/m/1/model.plan", "models/m/config.pbtxt"
# The snapshot is the contract, so the promise needs it to be kept up to date.
BASE_SETTINGS = 'rules.snapshot-outdated = "error"\n'
BREAKS = {
    "width": "dimension-changed",
    "batch": "profile-narrowed",
    "limit": "served-contract-changed",
    "present": "model-removed",
}
OTHER_RULES = ["snapshot-missing", "snapshot-invalid", "file-empty", "check-not-run"]


@dataclass(frozen=True)
class Served:
    width: int = 84
    batch: int = 8  # The engine's largest.
    limit: int = 8  # The config's, where that is lower.
    present: bool = True

    @property
    def max_batch_size(self):
        return min(self.batch, self.limit)

    def lost_since(self, old):
        """Return each change that has lost a request: the rule, the old value and the new."""
        if not self.present:
            return {("model-removed", True, False)} if old.present else set()
        lost = set()
        if old.present and self.width != old.width:
            lost.add(("dimension-changed", old.width, self.width))
        if old.present and self.batch < old.max_batch_size:
            lost.add(("profile-narrowed", old.batch, self.batch))
        if old.present and self.max_batch_size < min(old.max_batch_size, self.batch):
            lost.add(("served-contract-changed", old.max_batch_size, self.max_batch_size))
        return lost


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
        history.write(TOML, BASE_SETTINGS)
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
        if now.present:
            self.history.engine(PLAN, now.batch, now.width)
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
        if paste and verdict.errors and set(verdict.errors) <= set(BREAKS.values()):
            self.history.paste(verdict)
            branch.approved |= lost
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


MODEL_EDITS = st.one_of(
    edit("serve", ["width"], [84, 85, 7]),
    edit("serve", ["batch", "limit"], [2, 4, 8, 16]),
    edit("serve", ["present"], [False, True]),
)
OTHER_EDITS = st.one_of(
    edit("waive", [*BREAKS.values(), *OTHER_RULES]),
    edit("lower", [*BREAKS.values(), *OTHER_RULES]),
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
@example([([("lower", "profile-narrowed")], True, True), ([("serve", "batch", 2)], True, False)])
def test_no_request_is_lost_without_its_own_waiver(history, pull_requests):
    repository = Repository(history)
    for edits, update, paste in pull_requests:
        for name, *arguments in edits:
            getattr(repository, name)(*arguments)
        repository.submit(update, paste)


def test_an_honest_pull_request_gets_through(history):
    """Or else the property above would hold for a gate that is always red."""
    repository = Repository(history)
    for edit in [("width", 85), ("limit", 4), ("batch", 2), ("batch", 16), ("present", False)]:
        repository.serve(*edit)
        assert repository.submit(update=True, paste=True), edit
