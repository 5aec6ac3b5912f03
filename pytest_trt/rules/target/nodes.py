"""Judge a model's nodes, types and plugins by what the target's parser has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pytest_trt.catalog import RELEASES, Version, listed, operators, plugins, spelled
from pytest_trt.facts.features import Features, FeatureUse, Refusal
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.text import count, quote
from pytest_trt.rules.table import RULES

_LACKS = RULES["target-lacks-feature"]
_FOLD = "Fold the model's constants with `polygraphy surgeon sanitize --fold-constants`"
# How to export a model without a feature, by words in its name.
_WAYS_OUT = {
    "the operator LayerNormalization": "Export the model with opset 16",
    "the operator RMSNormalization": "Export the model with opset 22 or earlier",
    "the operator Gelu": "Export the model with opset 19 or earlier",
    "their axes as an input": "Export the model with opset 17",
    "num_outputs": "Export the model with opset 17",
    "of opset 20": "Export the model with opset 19 or earlier",
    "of opset 21": "Export the model with opset 20 or earlier",
    "local functions": "Inline them with `onnx.inliner`",
    "input with one axis": "Give the input a second axis with Unsqueeze",
    "computed": _FOLD,
    "UINT8": "Cast a UINT8 input to a float first, and cast to UINT8 only at an output",
    "that mix": "Put a Cast before the node, so that its inputs have one type",
}


def judge_nodes(
    found: Features,
    version: Version | None,
    *,
    strongly_typed: bool,
    is_supplied: Callable[[str], bool] = lambda name: False,
) -> list[Finding]:
    """Return all that stops a release from building a model rightly.

    With no `version`, that is what stops every release. `is_supplied` says whether the user's own
    plugins may have a node of some name.
    """

    def has(feature: str) -> bool:
        if feature in operators.MIXED and strongly_typed:
            return False
        if feature.startswith("the operator ") and is_supplied(feature.split(maxsplit=2)[2]):
            return True
        return (
            operators.has(version, feature) if version else bool(operators.releases_with(feature))
        )

    lacking = {feature: use for feature, use in found.used.items() if not has(feature)}
    # A release that has some form of an operator has the operator.
    implied = {f"the operator {feature.partition(' ')[0]}" for feature in lacking}
    findings = [
        _lack(feature, use, version, strongly_typed)
        for feature, use in lacking.items()
        if feature not in implied
    ]
    if version:
        stock = {name: use for name, use in found.plugins.items() if not is_supplied(name)}
        findings += _plugins(stock, version)
    return findings + [_refused(r) for r in found.refusals if lacking.keys().isdisjoint(r.features)]


def _lack(feature: str, use: FeatureUse, version: Version | None, strong: bool) -> Finding:
    releases = () if feature in operators.MIXED and strong else operators.releases_with(feature)
    way_out = next((way for words, way in _WAYS_OUT.items() if words in feature), None)
    remedy = _or_target(way_out or _without(feature), releases, version)
    who = f"TensorRT {spelled(version)}" if version else "TensorRT"
    if operators.ignores(version or RELEASES[-1], feature):
        later = _later(releases, version)
        fixed = f" The first release that is right is {spelled(later)}." if later else ""
        message = f"{who} gives wrong answers for {feature}.\n{_needed_by(use)}{fixed}"
        return RULES["target-computes-wrongly"].finding(message, remedy=remedy)
    if feature in operators.MIXED and strong:
        message = f"A strongly typed build does not take {feature}.\n{_needed_by(use)}"
    else:
        message = f"{who} does not take {feature}.\n{_needed_by(use)} {_when(releases, version)}"
    return (_LACKS if version else RULES["build-failed"]).finding(message, remedy=remedy)


def _without(feature: str) -> str:
    could_be_a_plugin = feature.startswith("the operator ")
    return "Export the model without it" + ", or name its library in `plugins`" * could_be_a_plugin


def _plugins(used: dict[str, FeatureUse], version: Version) -> Iterator[Finding]:
    for name, use in used.items():
        if (releases := plugins.releases_with(name)) and listed(version) not in releases:
            way = (
                f"Use {other}"
                if (other := plugins.instead(name))
                else "Export the model without it"
            )
            yield _LACKS.finding(
                f"TensorRT {spelled(version)} does not come with the plugin {quote(name)}.\n"
                f"{_needed_by(use)} {_when(releases, version)}",
                remedy=f"{way}, or build the plugin yourself and name its library in `plugins`.",
            )


def _refused(refusal: Refusal) -> Finding:
    return RULES["build-failed"].finding(
        f"{refusal.node} is refused by the parser of TensorRT-RTX, which stands in with no GPU.",
        log=(refusal.reason,),
    )


def _needed_by(use: FeatureUse) -> str:
    others = f", and so {'does' if use.count == 2 else 'do'} {count(use.count - 1, 'other node')}"
    return f"{use.first} uses that{others * (use.count > 1)}."


def _when(releases: Sequence[Version], version: Version | None) -> str:
    if later := _later(releases, version):
        again = "later " * (releases[0] < later)
        return f"The first {again}release with it is {spelled(later)}."
    if releases:
        return f"The last release with it is {spelled(releases[-1])}."
    return f"No release up to {spelled(RELEASES[-1])} has it."


def _later(releases: Sequence[Version], version: Version | None) -> Version | None:
    return next((each for each in releases if version and each > version), None)


def _or_target(way: str, releases: Sequence[Version], version: Version | None) -> str:
    later = _later(releases, version)
    return f"{way}. Or move `target` to {spelled(later)} or later." if later else f"{way}."
