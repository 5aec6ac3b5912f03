"""A repository that builds its engine with a command of its own."""

import json
import os
import textwrap

import pytest

from pytest_trt.recorder.running import BuildCommand
from support.zoo import Spec

RELU = Spec("(float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
SHAPES = "--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:8x4"
TRTEXEC = f"trtexec --onnx=m.onnx --saveEngine=m.engine {SHAPES}"
PARSE = "assert parser.parse_from_file('m.onnx')"
PROFILE = "profile.set_shape('x', (1, 4), (2, 4), (8, 4))"
SAVE = "open('m.engine', 'wb').write(builder.build_serialized_network(network, config))"


def builder(*steps, parse=PARSE, profile=PROFILE, save=SAVE, module="tensorrt"):
    """Return a build script. `steps` come between the parser and the build."""
    start = f"""
        import {module} as trt
        logger = trt.Logger()
        builder = trt.Builder(logger)
        explicit = getattr(trt.NetworkDefinitionCreationFlag, 'EXPLICIT_BATCH', None)
        network = builder.create_network(0 if explicit is None else 1 << int(explicit))
        parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
        profile = builder.create_optimization_profile()
    """
    added = f"{profile}\nconfig.add_optimization_profile(profile)" if profile else ""
    return "\n".join(map(textwrap.dedent, (start, parse, added, *steps, save, "")))


def table(command, name="m", engine="m.engine", more=""):
    return f'[models.{name}]\ncommand = {json.dumps(command)}\nengine = "{engine}"\n{more}\n'


class Team:
    def __init__(self, path, gate):
        self.path, self._gate = path, gate
        RELU.save(path / "m.onnx")
        self.write("build.py", builder())
        self.configure("python build.py")

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def configure(self, command, more="", **keywords):
        self.write("pytest-trt.toml", table(command, more=more, **keywords))

    def run(self, *arguments, **keywords):
        return self._gate("--trt", "--trt-gpu=optional", *arguments, **keywords)

    def update(self, name="m"):
        """Return the snapshot that a run has written."""
        verdict = self.run("--trt-update")
        assert verdict.errors == [], verdict.output
        return json.loads((self.path / f"trt-snapshots/{name}.json").read_text())

    def snapshot_of(self, *steps, target=None, **keywords):
        self.write("build.py", builder(*steps, **keywords))
        self.configure("python build.py", f'target.tensorrt = "{target}"' if target else "")
        return self.update()


@pytest.fixture
def team(pytester, gate):
    return Team(pytester.path, gate)


def tensors(snapshot, key):
    return {tensor["name"]: tensor[key] for tensor in snapshot["tensors"]}


def record(team, text):
    """Run a command as on a machine with a GPU. Return the run, and the build of m.engine."""
    lock, own = os.open(team.path, os.O_RDONLY), team.path / ".recorder"
    try:
        command = BuildCommand(text, team.path, ["m.engine"], None)
        run = command.run(own / "backups", own / "kept", lock, 120, print)
    finally:
        os.close(lock)
    assert run.faults == ()
    assert run.engines["m.engine"], run.output
    return run, run.engines["m.engine"][0].build
