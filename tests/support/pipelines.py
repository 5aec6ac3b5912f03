"""Pipelines of recorded engines."""

import pytest

from support.replay import stand_in

MODELS_AB = 'models.a.engine = "a.engine"\nmodels.b.engine = "b.engine"\n'
LINKS, CHAIN = "pipelines.p::links", "pipelines.p::chain"


def configure(folder, pipeline='links = ["a:y -> b:x"]', models=MODELS_AB):
    (folder / "pytest-trt.toml").write_text(f"{models}[pipelines.p]\n{pipeline}\n")


@pytest.fixture
def engine_pair(pytester):
    """Write two recorded engines, and the pipeline from a to b."""

    def write(a="relu", b="relu", **settings):
        stand_in(pytester.path / "a.engine", a), stand_in(pytester.path / "b.engine", b)
        configure(pytester.path, **settings)

    return write
