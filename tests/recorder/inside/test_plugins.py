from types import SimpleNamespace

import pytest

from pytest_trt.recorder.inside.plugins import note_plugin


@pytest.mark.parametrize(
    ("name", "is_plugin"),
    [("libwarp.so", True), ("tensorrt.so", False), ("libnvinfer_plugin.so.8", False)],
)
def test_tensorrts_own_libraries_are_no_plugins(tmp_path, name, is_plugin):
    (tmp_path / name).write_bytes(b"\x7fELF libnvinfer.so.8")
    noted = []
    journal = SimpleNamespace(note=lambda kind, **fields: noted.append(fields["path"]))
    assert note_plugin(journal, tmp_path / name) == is_plugin
    assert noted == [str(tmp_path / name)] * is_plugin
