"""A model is judged at the old contract's points, also where its own profile has others."""

import pytest
from support.exports import from_each_source, skip_connection
from support.zoo import shapes

AGAINST = "--trt-against=HEAD"
NARROW = shapes("x:2x1x32x32", "x:3x1x48x48", "x:4x1x64x64")
WIDE = shapes("x:1x1x32x32", "x:5x1x48x48", "x:8x1x64x64")


def pool(stride, masked=False):
    body = f"MaxPool<kernel_shape = [{stride}, {stride}], strides = [{stride}, {stride}]>"
    if masked:
        inputs = "float[N,1,H,W] x, float[N,1,H,W] mask"
        return f"({inputs}) => (float[N,1,A,B] y) {{ m = Mul(x, mask) y = {body}(m) }}"
    return f"(float[N,1,H,W] x) => (float[N,1,A,B] y) {{ y = {body}(x) }}"


def with_mask(flags):
    return " ".join(f"{flag},mask:{flag.partition(':')[2]}" for flag in flags.split())


@from_each_source
def test_a_wider_profile_hides_no_changed_output(exported, flags, settings):
    exported.export(pool(8), f"{NARROW} {flags}", settings)
    exported.release()
    exported.export(pool(16), f"{WIDE} {flags}", settings)
    assert exported.run().errors == ["dimension-changed"]
    verdict = exported.judge()
    assert verdict.errors == ["dimension-changed"]
    finding = verdict.finding("dimension-changed")
    assert finding["change"] == "profile 0 at max: [4, 1, 8, 8] -> [4, 1, 4, 4]"
    assert finding["witness"] == {"x": [4, 1, 64, 64]}


@from_each_source
def test_a_wider_profile_alone_is_verified(exported, flags, settings):
    exported.export(pool(8), f"{NARROW} {flags}", settings)
    exported.release()
    exported.export(pool(8), f"{WIDE} {flags}", settings)
    verdict = exported.judge()
    assert verdict.errors == []
    assert "the sizes of y" not in str(verdict.data["not_verified"])


@from_each_source
@pytest.mark.parametrize("profile", [NARROW, WIDE], ids=["same", "wider"])
def test_an_added_input_hides_no_changed_output(exported, flags, settings, profile):
    exported.export(pool(8), f"{NARROW} {flags}", settings)
    exported.release()
    exported.export(pool(8, masked=True), f"{with_mask(profile)} {flags}", settings)
    assert exported.judge().errors == ["input-added"]
    exported.export(pool(16, masked=True), f"{with_mask(profile)} {flags}", settings)
    assert exported.judge().errors == ["input-added", "dimension-changed"]


def test_a_removed_input_hides_no_changed_output(exported):
    exported.export(pool(8, masked=True), f"{with_mask(NARROW)} --fp16")
    exported.release()
    exported.export(pool(16), f"{WIDE} --fp16")
    assert exported.judge().errors == ["input-removed", "dimension-changed"]


def test_an_axis_that_became_dynamic_hides_no_changed_output(exported):
    exported.export(pool(8), "--optShapes=x:2x1x48x48 --fp16")
    exported.release()
    exported.export(pool(16), f"{WIDE} --fp16")
    assert exported.judge().errors == ["dimension-made-dynamic", "dimension-changed"]


@from_each_source
def test_an_old_point_that_the_layers_no_longer_fit(exported, flags, settings):
    def export(stride, least):
        profile = shapes(f"x:1x1x{least}x{least}", "x:1x1x16x16", "x:1x1x32x32")
        exported.export(skip_connection(stride), f"{profile} {flags}", settings)

    export(4, 12)
    exported.release()
    export(8, 8)
    verdict = exported.judge()
    assert verdict.errors == ["profile-narrowed"]
    assert verdict.finding("profile-narrowed")["witness"] == {"x": [1, 1, 12, 12]}


class TestAnEngine:
    @pytest.fixture
    def widened(self, history):
        history.engine(profiles=[(2, 4)])
        history.release()
        history.engine(profiles=[(1, 8)], stride=2)
        return history

    def test_it_is_asked(self, widened):
        assert widened.run().errors == ["dimension-changed"]
        assert widened.judge().errors == ["dimension-changed"]

    def test_an_update_lists_the_change(self, widened):
        (update,) = widened.run("--trt-engine=m.engine", "--trt-update").data["updates"]
        assert "dimension-changed" in [change["rule"] for change in update["changes"]]

    def test_two_snapshots_say_what_was_not_compared(self, widened, command):
        widened.judge()
        (gap,) = command("diff", "git:HEAD", "trt-snapshots/m.json").data["not_verified"]
        assert gap["reason"].startswith("the sizes of y at the old max of profile 0 and 2 more")

    def test_so_does_a_run_with_no_gpu(self, widened, gate):
        widened.judge()
        (widened.path / "m.engine").unlink()
        widened.write("pytest-trt.toml", 'models.m.engine = "m.engine"')
        verdict = gate("--trt", "--trt-gpu=optional", AGAINST)
        assert "the sizes of y at the old max" in str(verdict.data["not_verified"])


def test_tensorrt_tells_the_shapes_at_an_old_point(repo):
    repo.engine("relu")
    repo.gate("--trt-update", "-k", "contract")
    stored = repo.path / "trt-snapshots/m.json"
    head, _, tail = stored.read_text().partition("[4, 3]")
    stored.write_text(f"{head}[3, 3]{tail}")  # Then y had a row more than x, at that max.
    verdict = repo.gate("-k", "contract")
    assert verdict.finding("dimension-changed")["change"] == "profile 0 at max: [4, 3] -> [3, 3]"
