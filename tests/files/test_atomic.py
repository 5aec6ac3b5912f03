"""Who can read what is written."""

import os
import stat

import pytest

from pytest_trt.files.atomic import write_atomically


@pytest.mark.parametrize(
    ("source", "old", "expected"),
    [
        (0o644, None, 0o644),
        (0o600, None, 0o600),
        (0o640, None, 0o640),
        (0o600, 0o664, 0o600),
        (0o644, 0o600, 0o600),
        (0o644, 0o664, 0o664),
    ],
)
def test_a_file_is_no_more_open_than_its_source(tmp_path, usual_umask, source, old, expected):
    model, engine = tmp_path / "model", tmp_path / "engine"
    for path, mode in ((model, source), (engine, old)):
        if mode:
            path.touch(), path.chmod(mode)
    write_atomically(engine, b"weights", sources=[model])
    assert stat.S_IMODE(engine.stat().st_mode) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_another_group_does_not_get_the_rights_of_the_sources(tmp_path, usual_umask):
    model, engine = tmp_path / "model", tmp_path / "engine"
    model.touch(0o640), os.chown(model, -1, 4321)
    write_atomically(engine, b"weights", sources=[model])
    assert stat.S_IMODE(engine.stat().st_mode) == 0o600
