"""One change to many tensors is one finding."""

import pytest
from msgspec.structs import replace
from support.branch import waiver
from support.contracts import engine, output, tensor
from support.zoo import shapes

from pytest_trt.rules.contract.changes import compare
from pytest_trt.rules.contract.grouping import grouped, pattern_of


def decoder(past, present):
    layers = [f"{layer}.{kind}" for layer in range(12) for kind in ("key", "value")]
    return engine(
        tensor("ids", "1..4 1"),
        *(tensor(f"past.{layer}", past) for layer in layers),
        *(output(f"present.{layer}", present) for layer in layers),
    )


SHORTER = compare(decoder("1..4 0..447", "1..4 1..448"), decoder("1..4 0..127", "1..4 1..128"))


def test_a_shorter_cache():
    (narrowed,) = grouped(SHORTER)
    assert (narrowed.rule, narrowed.tensor) == ("profile-narrowed", "past.*")
    assert narrowed.change == SHORTER[0].change
    assert "24 tensors: past.0.key, past.0.value" in narrowed.message
    assert len(narrowed.witness) == 24


def test_a_shorter_cache_of_fixed_length():
    (finding,) = grouped(compare(decoder("1..4 448", "1..4 448"), decoder("1..4 64", "1..4 64")))
    assert finding.change == "axis 1: 448 -> 64, with 24 outputs present.*"


@pytest.mark.parametrize(
    "difference",
    [{"level": "info"}, {"model": "n"}, {"change": "other"}, {"waived": "yes"}, {"file": "f"}],
)
def test_what_keeps_findings_apart(difference):
    findings = [SHORTER[0], replace(SHORTER[1], **difference)]
    assert grouped(findings) == findings


def test_findings_of_no_change_stay_apart():
    findings = [replace(finding, change=None) for finding in SHORTER]
    assert grouped(findings) == findings


@pytest.mark.parametrize(
    ("tensors", "pattern"),
    [
        ("past.10.key past.11.key", "past.*.key"),
        ("past.1.key past.11.key", "past.*.key"),
        ("past.0.key past.0.value", "past.0.*"),
        ("cache0 cache1", "cache*"),
        ("image images", "*"),
        ("boxes scores", "*"),
        ("a. a.a.", "a.*"),
    ],
)
def test_the_pattern(tensors, pattern):
    assert pattern_of(tensors.split()) == pattern


class TestInTheGate:
    LAYERS = ("0", "1", "2")

    def export(self, exported, length, settings=""):
        pasts = ", ".join(f"float[1,L] past_{n}" for n in self.LAYERS)
        presents = ", ".join(f"float[1,L] present_{n}" for n in self.LAYERS)
        body = " ".join(f"present_{n} = Neg(past_{n})" for n in self.LAYERS)
        flags = shapes("past_*:1x1", "past_*:1x2", f"past_*:1x{length}")
        exported.export(f"({pasts}) => ({presents}) {{ {body} }}", f"{flags} --fp16", settings)

    @pytest.fixture
    def released(self, exported):
        self.export(exported, 448)
        exported.release()
        return exported

    def test_one_error_needs_one_waiver(self, released):
        self.export(released, 128)
        verdict = released.judge()
        assert verdict.errors == ["profile-narrowed"]
        assert 'tensor = "past_*"' in verdict.output
        released.paste(verdict)
        assert released.judge().errors == []

    def test_waivers_for_single_tensors_still_apply(self, released):
        waivers = [waiver("profile-narrowed", tensor=f"past_{n}") for n in self.LAYERS]
        self.export(released, 128, "".join(waivers))
        verdict = released.judge()
        assert verdict.errors == []
        assert "waiver-unused" not in verdict.rules()
        self.export(released, 128, "".join(waivers[:2]))
        assert [
            f["tensor"] for f in released.judge().data["findings"] if f["level"] == "error"
        ] == ["past_2"]
