"""Timing caches, as users' tests meet them. This runs on full TensorRT, and on the double."""

import re

import pytest
from support import zoo

from pytest_trt import TimingCacheError, TimingCacheValue, UnsupportedError, UsageError


def elementwise(operator, channels):
    x, z, y = (f"float[2,{channels},4,4] {name}" for name in ("x", "z", operator.lower()))
    return zoo.Spec(f"({x}, {z}) => ({y}) {{ {operator.lower()} = {operator}(x, z) }}")


SUM, PRODUCT = elementwise("Add", 3), elementwise("Mul", 5)


@pytest.fixture
def release(trt_builder):
    return tuple(map(int, trt_builder.trt.__version__.split(".")[:2]))


@pytest.fixture
def build(trt_builder, tmp_path):
    def run(spec=SUM, flags="", **keywords):
        return trt_builder.build(
            spec.save(tmp_path / "m.onnx"), f"{spec.flags} {flags}", **keywords
        )

    return run


@pytest.fixture
def filled(trt_builder, build):
    cache = trt_builder.timing_cache()
    assert build(timing_cache=cache).config.has_timing_cache
    return cache


def size(cache):
    return len(cache.serialize())


def test_a_warm_build_times_next_to_nothing(trt_builder, build, tmp_path, capfd):
    def tactics_timed():
        cache = trt_builder.timing_cache(tmp_path / "t.cache")
        with trt_builder._host.log.transcript() as log:
            build(zoo.CONVOLUTION, timing_cache=cache)
        cache.save()
        return sum(bool(re.search(r"(?<!Fastest )Tactic: \w+ Time: ", line)) for line in log)

    cold, warm = tactics_timed(), tactics_timed()
    assert cold > 10 * warm
    assert "will not be used" not in capfd.readouterr().err


def test_combine_load_reset_and_close(trt_builder, build, filled, tmp_path):
    other, both = trt_builder.timing_cache(), trt_builder.timing_cache()
    empty = size(both)
    build(PRODUCT, timing_cache=other)
    other.save(tmp_path / "other.cache")
    both.combine(filled)
    assert size(both) == size(filled) > empty
    both.load(tmp_path / "other.cache")
    assert size(both) > max(size(filled), size(other))
    both.reset()
    assert (size(both), both.KEY_SIZE) == (empty, 16)
    assert both.line == f"tensorrt {trt_builder.trt.__version__}"
    both.close()
    with pytest.raises(TimingCacheError, match="closed"):
        both.serialize()


def test_strict_mode(build, filled, release, tmp_path):
    filled.save(tmp_path / "t.cache")
    if release < (10, 0):
        with pytest.raises(UsageError, match=r"needs TensorRT 10\.0"):
            build(timing_cache=filled, strict=True)
        return
    assert not build(timing_cache=tmp_path / "t.cache", strict=True).cached
    filled.reset()
    with pytest.raises(TimingCacheError, match="lacks an entry"):
        build(timing_cache=filled, strict=True)


def test_the_file_of_a_pasted_line_is_filled(trt_builder, build, tmp_path):
    for _ in range(2):  # The second time, the engine is cached and the file is gone.
        build(PRODUCT, f"--timingCacheFile={tmp_path}/t.cache")
        assert (tmp_path / "t.cache").stat().st_size > size(trt_builder.timing_cache())
        (tmp_path / "t.cache").unlink()


def test_the_fixtures_file_is_named_after_the_machine(trt_builder, trt_timing_cache, build):
    assert trt_builder.trt.__version__ in trt_timing_cache.path.name
    build(timing_cache=trt_timing_cache)


def test_the_fixture_has_saved_it(trt_builder, trt_timing_cache):
    assert size(trt_timing_cache) > size(trt_builder.timing_cache())


def test_keys_and_values(trt_builder, filled, release, tmp_path):
    if release < (10, 8):
        calls = [filled.keys, filled.key_bytes, filled.count, lambda: filled.query(bytes(16))]
        for call in (*calls, lambda: filled.update(bytes(16), 1)):
            with pytest.raises(UnsupportedError, match=r"needs TensorRT 10\.8"):
                call()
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


def test_a_damaged_cache_is_never_overwritten(filled, release, tmp_path):
    whole, version = filled.serialize(), 8 if release < (10, 0) else 4
    for broken in (whole[:-1], whole[:version] + b"\x01" + whole[version + 1 :], b"notes"):
        (tmp_path / "t.cache").write_bytes(broken)
        with pytest.raises(TimingCacheError, match=r"damaged|not a timing cache"):
            filled.save(tmp_path / "t.cache")
        assert (tmp_path / "t.cache").read_bytes() == broken


def test_layers_are_timed_as_often_as_by_trtexec(build):
    config = build(PRODUCT).config
    assert (config.average_timing_iterations, config.settings) == (8, {})
