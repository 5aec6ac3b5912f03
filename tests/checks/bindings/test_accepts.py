"""The `accepts` check."""

import pytest
from support.exports import from_each_source, skip_connection
from support.zoo import SUM, shapes


def test_accepts(check_engine):
    fits = "models.m.accepts = [{ x = [1, 3] }, { x = [16, 3] }]"
    assert check_engine("two-profiles", "--trt-update", settings=fits).status == 0
    verdict = check_engine(
        "two-profiles", settings="models.m.accepts = [{ x = [17, 3] }, { X = [1] }]"
    )
    assert verdict.errors == ["shape-not-accepted"] * 2
    assert "profile 1 takes [5, 3]..[16, 3]" in verdict.output
    assert "X is not an input" in verdict.output


@from_each_source
@pytest.mark.parametrize(("size", "errors"), [(6, ["shape-not-accepted"]), (12, [])])
def test_a_request_has_to_fit_the_layers(exported, flags, settings, size, errors):
    profile = shapes("x:1x1x4x4", "x:1x1x8x8", "x:2x1x16x16")
    wanted = f"accepts = [{{ x = [1, 1, {size}, {size}] }}]"
    exported.export(skip_connection(4), f"{profile} {flags}", f"{settings}\n{wanted}")
    assert exported.run("--trt-update").errors == errors


@from_each_source
@pytest.mark.parametrize(
    ("wanted", "errors"),
    [("x = [3, 3]", []), ("x = [3, 3], z = [2, 3]", ["shape-not-accepted"])],
)
def test_the_other_inputs_are_made_to_suit_it(exported, flags, settings, wanted, errors):
    profile = shapes("x:1x3,z:1x3", "x:2x3,z:2x3", "x:4x3,z:4x3")
    exported.export(SUM, f"{profile} {flags}", f"{settings}\naccepts = [{{ {wanted} }}]")
    assert exported.run("--trt-update").errors == errors


@from_each_source
def test_so_it_has_where_no_output_shows_the_fault(exported, flags, settings):
    graph = skip_connection(4).replace("float[N,1,H,W] y", "float[1,1,1,1] z")
    profile = shapes("x:1x1x4x4", "x:1x1x8x8", "x:2x1x16x16")
    settings += "\naccepts = [{ x = [1, 1, 8, 10] }]"
    exported.export(f"{graph[:-1]} z = ReduceMax(y) }}", f"{profile} {flags}", settings)
    assert exported.run("--trt-update").errors == ["shape-not-accepted"]


@from_each_source
def test_the_values_of_a_shape_tensor(exported, flags, settings):
    graph = "(float[12] x, int64[2] size) => (float[A,B] y) { y = Reshape(x, size) }"
    profile = shapes("size:2x-1", "size:3x-1", "size:6x-1")
    settings += "\naccepts = [{ size = [4, -1] }, { size = [5, -1] }]"
    exported.export(graph, f"{profile} {flags}", settings)
    verdict = exported.run("--trt-update")
    assert [finding["witness"] for finding in verdict.data["findings"]] == [{"size": [5, -1]}]


def test_sizes_behind_a_plugin_are_not_verified(exported):
    graph = "(float[N,3] x) => (float[N,K] y) { y = my.Op(x) }"
    profile = shapes("x:1x3", "x:2x3", "x:4x3")
    exported.export(graph, f"{profile} --fp16", "accepts = [{ x = [3, 3] }]")
    assert "whether x [3, 3] runs" in exported.run("--trt-update").gaps["m.onnx::accepts"]


@pytest.mark.parametrize(("other", "errors"), [(3, []), (2, ["shape-not-accepted"])])
def test_an_engine_is_asked(repo, other, errors):
    repo.engine("shared-dimension")
    repo.configure(f"accepts = [{{ x = [3, 3], z = [{other}, 3] }}, {{ x = [2, 3] }}]")
    assert repo.check("-k", "accepts").errors == errors
