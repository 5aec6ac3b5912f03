"""What only full TensorRT can do. This runs on the double and, if it is there, the real one."""

import pytest
from support import zoo

from pytest_trt import (
    TimingCacheError,
    TimingCacheValue,
    UnsupportedError,
    UsageError,
    compare_tactics,
    read_tactics,
)

FLAGS = zoo.CONVOLUTION.flags


@pytest.fixture
def model(tmp_path):
    return zoo.CONVOLUTION.save(tmp_path / "m.onnx")


@pytest.fixture
def release(trt_builder):
    return tuple(map(int, trt_builder.trt.__version__.split(".")[:2]))


@pytest.fixture
def filled(trt_builder, model):
    cache = trt_builder.timing_cache()
    assert trt_builder.build(model, FLAGS, timing_cache=cache).config.has_timing_cache
    return cache


def test_strict_mode(trt_builder, model, filled, tmp_path):
    filled.save(tmp_path / "t.cache")
    assert not trt_builder.build(
        model, FLAGS, timing_cache=tmp_path / "t.cache", strict=True
    ).cached
    filled.reset()
    with pytest.raises(TimingCacheError, match="lacks an entry"):
        trt_builder.build(model, FLAGS, timing_cache=filled, strict=True)


def test_the_file_of_a_pasted_line_is_filled(trt_builder, model, tmp_path):
    empty = len(trt_builder.timing_cache().serialize())
    for _ in range(2):  # The second time, the engine is cached and the file is gone.
        trt_builder.build(model, f"{FLAGS} --timingCacheFile={tmp_path}/t.cache")
        assert (tmp_path / "t.cache").stat().st_size > empty
        (tmp_path / "t.cache").unlink()


def test_the_fixtures_file_is_named_after_the_machine(trt_builder, trt_timing_cache, model):
    assert trt_builder.trt.__version__ in trt_timing_cache.path.name
    trt_builder.build(model, FLAGS, timing_cache=trt_timing_cache)


def test_the_fixture_has_saved_it(trt_builder, trt_timing_cache):
    assert len(trt_timing_cache.serialize()) > len(trt_builder.timing_cache().serialize())


def test_keys_and_values(trt_builder, filled, release, tmp_path):
    if release < (10, 8):
        with pytest.raises(UnsupportedError, match=r"10\.8"):
            filled.keys()
        return
    keys = filled.keys()
    assert len(filled.key_bytes()) == filled.count() * filled.KEY_SIZE > 0
    assert (filled.query(bytes(16)), filled.update(bytes(16), 1)) == (None, False)
    filled.save(tmp_path / "t.cache")
    value = TimingCacheValue(filled.query(keys[0]).tactic_hash, 0.5)
    assert filled.update(keys[0], value)
    filled.save(tmp_path / "t.cache")

    loaded, combined = trt_builder.timing_cache(), trt_builder.timing_cache()
    loaded.load(tmp_path / "t.cache")
    combined.combine(loaded)
    assert (sorted(combined.keys()), combined.query(keys[0])) == (sorted(keys), value)


def test_a_damaged_cache_is_never_overwritten(filled, tmp_path):
    whole = filled.serialize()
    for broken in (whole[:-1], whole[:4] + b"\x01" + whole[5:], b"notes"):
        (tmp_path / "t.cache").write_bytes(broken)
        with pytest.raises(TimingCacheError, match=r"damaged|not a timing cache"):
            filled.save(tmp_path / "t.cache")
        assert (tmp_path / "t.cache").read_bytes() == broken


def test_a_replay_repeats_the_recorded_tactics(trt_builder, model, release, tmp_path, monkeypatch):
    trt_builder.build(model, FLAGS, record_tactics=tmp_path / "tactics.json")
    recorded = read_tactics(tmp_path / "tactics.json")
    assert recorded.method == ("selector" if release < (10, 8) else "timing-cache")
    assert any(tactic.is_known for tactic in recorded.layers.values())
    monkeypatch.setenv("FASTEST_TACTIC", "2")  # The double now prefers others. TensorRT may.
    replayed = trt_builder.build(model, FLAGS, replay_tactics=tmp_path / "tactics.json")
    assert compare_tactics(recorded, replayed.tactics) == []


def test_precision(trt_builder, model, release):
    flags = f"{FLAGS} --fp16 --precisionConstraints=prefer --layerPrecisions=*:fp32"
    if release >= (11, 0):
        with pytest.raises(UsageError, match="would do nothing"):
            trt_builder.build(model, flags)
        return
    settings = trt_builder.build(model, flags).config.settings
    assert settings == {"flags": ("+FP16", "+PREFER_PRECISION_CONSTRAINTS")}
    with pytest.raises(UsageError, match="No layer is called absent"):
        trt_builder.build(model, f"{flags} --layerOutputTypes=absent:fp32")
