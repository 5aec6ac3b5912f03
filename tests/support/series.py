"""A series of pull requests, with its own account of what each one loses and what was waived.

A subclass says what is served. Set EXAMPLES for a longer search.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


@dataclass(frozen=True)
class Aspect:
    """Something that is served: its values, and the rule for a change that `loses` something."""

    values: list
    rule: str
    loses: Callable[[object, object], bool]


@dataclass
class Branch:
    served: object
    folder: str  # Of the snapshots.
    approved: frozenset = frozenset()  # The changes that a printed waiver was pasted for.
    blanket: frozenset = frozenset()  # The rules that this branch has waived with no `change`.


class Series:
    """A subclass has `run(option)`, and `write()`, which writes the files of what is served.

    What is served has `lost_since(old)`. That returns a tuple for each loss, with its rule first.
    """

    settings: str  # The configuration file of the model m.
    breaks: list[str]  # The rules for which a reviewer accepts the printed waiver.
    snapshot_edits: dict[str, Callable[[dict], object]]

    def __init__(self, history, branch):
        self.history, self.main, self.branch = history, replace(branch), branch
        self._empty()  # All examples share the fixture.
        history.git("init", "-q", "-b", "main")
        history.git("config", "gc.auto", "0")  # Nothing may change .git while it is copied.
        history.git("config", "maintenance.auto", "false")

    def release(self):
        self.write()
        assert (verdict := self.run("--trt-update")).status == 0, verdict.output
        self.history.git.commit()

    def serve(self, key, value):
        self.branch.served = replace(self.branch.served, **{key: value})
        self.write()

    def waive(self, rule):
        if (path := self.history.path / self.settings).exists():
            text = path.read_text()
            waiver = f'model = "m"\nrule = "{rule}"\nreason = "{len(text)}"\nexpires = 2999-01-01\n'
            path.write_text(f"{text}\n[[waivers]]\n{waiver}")
            self.branch.blanket |= {rule}

    def edit_snapshot(self, name):
        path = self.history.path / self.branch.folder / "m.json"
        if path.exists() and "tensors" in path.read_text():
            self.snapshot_edits[name](snapshot := json.loads(path.read_text()))
            path.write_text(json.dumps(snapshot))

    def submit(self, edits, update, paste):
        """Open a pull request, and return its last verdict. Merge it if it is green."""
        with tempfile.TemporaryDirectory() as folder:
            # Git restores neither ignored files nor a folder that has become a checkout.
            before = shutil.copytree(self.history.path, Path(folder, "main"), symlinks=True)
            for name, *arguments in edits:
                getattr(self, name)(*arguments)
            verdict = self._review(update, paste)
            if verdict.status == 0:
                self.history.git.commit()
                self.main = replace(self.branch, blanket=frozenset())
            else:
                self._empty()
                shutil.copytree(before, self.history.path, symlinks=True, dirs_exist_ok=True)
        self.branch = replace(self.main)
        return verdict

    def _review(self, update, paste):
        branch = self.branch
        lost = branch.served.lost_since(self.main.served)
        if update:
            self.run("--trt-update")
        verdict = self.run("--trt-against=HEAD")
        # A reviewer who lets a level be lowered has approved all later breaks of that rule.
        if paste and verdict.data and verdict.errors and set(verdict.errors) <= set(self.breaks):
            self.history.paste(verdict)
            branch.approved |= {change for change in lost if change[0] in verdict.errors}
            verdict = self.run("--trt-against=HEAD")
        unwaived = {change for change in lost - branch.approved if change[0] not in branch.blanket}
        assert verdict.status != 0 or not unwaived, f"{unwaived} passed:\n{verdict.output}"
        return verdict

    def _empty(self):
        for path in self.history.path.iterdir():
            if path.name != ".gitignore":
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def losses(aspects, old, new):
    """Return each change that has lost something: the rule, the field and both values."""
    return {
        (aspect.rule, key, getattr(old, key), getattr(new, key))
        for key, aspect in aspects.items()
        if aspect.loses(old, new)
    }


def edit(name, *arguments):
    """Return a strategy for the calls of a method of `Series`, given each argument's values."""
    return st.tuples(st.just(name), *map(st.sampled_from, arguments))


def pull_requests(values, other_edits):
    """Return a strategy for lists of the arguments of `submit`. `values` are those of `serve`."""
    served = st.one_of([edit("serve", [key], each) for key, each in values.items()])
    edits = st.builds(list.__add__, st.lists(served, max_size=2), st.lists(other_edits, max_size=2))
    update = st.sampled_from([True, True, True, False])
    return st.lists(st.tuples(edits, update, st.booleans()), min_size=3, max_size=6)


def seeded(examples):
    return settings(
        max_examples=int(os.getenv("EXAMPLES", examples)),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
