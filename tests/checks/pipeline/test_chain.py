"""The `chain` check: one model runs on what another gave."""

from support.pipelines import CHAIN, LINKS, MODELS_AB, configure


def run_chain(repo, gate, a, b, links='"a:y -> b:x"'):
    repo.engine(a, "a.engine"), repo.engine(b, "b.engine")
    # The recordings hold generated inputs on one kind of kernel.
    kernels = "".join(f'models.{name}.kernels = "generic"\n' for name in "ab")
    configure(repo.path, f"links = [{links}]", MODELS_AB + kernels * repo.has("TensorRT-RTX"))
    return gate("--trt", "-k", "pipelines")


def test_a_chain_runs(repo, gate):
    verdict = run_chain(repo, gate, "relu", "relu", '"a:y -> b:x", "b:y -> b:x"')
    assert verdict.ids("passed") == [LINKS, CHAIN]
    runs = sum(n for (_, asked), n in repo.asked.items() if asked.startswith("execute"))
    assert runs == 2 * (1 + 3)


def test_a_chain_runs_each_version_of_a_model(repo, gate):
    repo.engine("relu", "a.engine"), repo.engine("relu", "b1.engine")
    (repo.path / "b2.engine").write_bytes(b"")
    kernels = "".join(f'models.{name}.kernels = "generic"\n' for name in "ab")
    configure(repo.path, models=kernels * repo.has("TensorRT-RTX"))
    options = "--trt-engine=a.engine", "--trt-engine=b=b?.engine", "-k", "pipelines and chain"
    assert gate(*options).errors == ["file-empty"]
    repo.engine("relu", "b2.engine")
    verdict = gate(*options)
    assert verdict.ids("passed") == [CHAIN]
    assert verdict.data["checks"][-1]["note"] == "ran a, b, from the min and the opt shapes"


def test_a_chain_finds_what_only_real_values_show(repo, gate):
    """The second model takes the root of its input, and the first gives negative values."""
    verdict = run_chain(repo, gate, "logits", "root", '"a:scores -> b:x"')
    assert (verdict.ids("failed"), verdict.errors) == ([CHAIN], ["output-not-finite"])
    assert "The pipeline supplied x." in verdict.output


def test_a_chain_grows_a_cache_and_its_mask(repo, gate):
    verdict = run_chain(repo, gate, "relu", "decoder", '"b:y -> b:past"')
    assert verdict.ids("passed") == [LINKS, CHAIN]
    assert "9 steps of b fit" in verdict.output
