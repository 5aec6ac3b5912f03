"""Named arrays in .npz files."""

import ml_dtypes
import numpy as np

from pytest_trt import assert_outputs_close
from pytest_trt.files.arrays import Expected

VALUES = np.random.RandomState(0).normal(0, 3, (4, 200)).astype(np.float32)


def test_a_golden_file_keeps_any_name_and_type_and_has_stable_bytes(tmp_path):
    outputs = {"a/b:0": VALUES.astype(ml_dtypes.bfloat16), "file": np.int64(3), "größe": VALUES > 0}
    data = Expected(outputs, "digest", "BF16").dump()
    (tmp_path / "g.npz").write_bytes(data)
    stored = Expected.read(tmp_path / "g.npz")
    assert_outputs_close(outputs, stored.outputs, absolute=0)
    assert (stored.outputs.keys(), stored.dump()) == (outputs.keys(), data)
