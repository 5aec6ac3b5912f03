"""The commands, on a real engine."""

import pytest
from support import zoo


@pytest.mark.gpu
@pytest.mark.builder
def test_commands_on_an_engine(pytester, command, real_relu):
    inspected = command("inspect", real_relu)
    assert (inspected.status, inspected.data["bindings"]["source"]) == (0, "engine")
    assert command("snapshot", real_relu, "-o", "old.json").status == 0
    narrow = zoo.relu(zoo.shapes("x:1x3", "x:2x3", "x:2x3")).build(pytester.path / "new.engine")
    assert command("diff", "old.json", narrow).errors == ["profile-narrowed"]
