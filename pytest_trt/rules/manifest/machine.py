"""Judge whether a TensorRT, a GPU and a platform suit the engine of a manifest."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_trt.facts.captured import Device
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.manifest import InstalledTensorRT, Manifest
from pytest_trt.rules.contract.needs import JETSON
from pytest_trt.rules.failures.load import same_release, version_parts
from pytest_trt.rules.table import RULES

# The GPUs that TensorRT-RTX builds a plan for by default, and the first that have each type.
_RTX_GPUS = ("8.6", "8.9", "12.0", "12.1")
_RTX_SINCE = {"FP8": (8, 9), "FP4": (10, 0)}


def _open(message: str, remedy: str | None = None) -> list[Finding]:
    return [RULES["machine-unverified"].finding(message, remedy=remedy)]


def judge_version(manifest: Manifest, version: str, where: str) -> list[Finding]:
    """Judge a release of the plan's own product. `where` has it, as "this machine" does."""
    plan, ran_on = manifest.plan, manifest.ran_on
    if same_release(plan.tensorrt, version) or (ran_on and same_release(ran_on.tensorrt, version)):
        return []
    built, here = version_parts(plan.tensorrt), version_parts(version)
    message = f"The plan was built by {plan.product} {plan.tensorrt}, and {where} has {version}."
    if plan.version_compatible:
        # NVIDIA promises the next major release, and TensorRT 10 to the plans of 8.6.
        newest = max(built[0] + 1, 10)
        if built < here and here[0] <= newest:
            return []
        message += f"\nIt is version-compatible only with later releases, up to {newest}.x."
    remedy = f"Install version {plan.tensorrt}, or build and check the engine with {version}."
    return [RULES["version-mismatch"].finding(message, remedy=remedy)]


def candidates(manifest: Manifest, found: Sequence[InstalledTensorRT]) -> list[InstalledTensorRT]:
    """Return the installed TensorRTs that a program for this engine is likely to load."""
    own = [each for each in found if each.rtx == manifest.plan.rtx]
    own = [each for each in own if not each.runtime_only] or own
    major = version_parts(manifest.plan.tensorrt)[:1]
    # A program is linked to one major release, and several can be installed side by side.
    same = [each for each in own if version_parts(each.version)[:1] == major]
    suiting = [each for each in own if not judge_version(manifest, each.version, "")]
    return same or suiting or own[:1]


def judge_tensorrt(manifest: Manifest, found: Sequence[InstalledTensorRT]) -> list[Finding]:
    plan, choose = manifest.plan, "Name the version that will load the engine with --tensorrt."
    if not found:
        message = "No TensorRT is found, as a module of this Python or as a library."
        remedy = f"Add the folder of its libraries to LD_LIBRARY_PATH. {choose}"
        return [RULES["tensorrt-missing"].finding(message, remedy=remedy)]
    if not (likely := candidates(manifest, found)):
        message = (
            f"The plan was built by {plan.product} {plan.tensorrt}, and this machine has "
            f"{found[0]}.\nTensorRT and TensorRT-RTX do not load each other's plans."
        )
        remedy = f"Install {plan.product} {plan.tensorrt}. If it is there: {choose}"
        return [RULES["version-mismatch"].finding(message, remedy=remedy)]
    verdicts = [judge_version(manifest, each.version, "this machine") for each in likely]
    if all(verdicts):
        return verdicts[0]
    if any(verdicts):
        both = " and ".join(map(str, likely))
        return _open(f"This machine has {both}, and the plan is for {plan.tensorrt}.", choose)
    ran_on = manifest.ran_on
    ran_so = ran_on and InstalledTensorRT(ran_on.module, ran_on.tensorrt).runtime_only
    if likely[0].runtime_only and not (plan.version_compatible or ran_so):
        return _open(f"This machine has only {likely[0]}, which does not load every plan.")
    return []


def judge_compute_capability(manifest: Manifest, capability: str, where: str) -> list[Finding]:
    plan, ran_on = manifest.plan, manifest.ran_on
    if ran_on is None or ran_on.compute_capability == capability:
        return []
    message = f"The engine ran on compute capability {ran_on.compute_capability}, and {where} "
    message += f"has {capability}."
    here, level = version_parts(capability), plan.hardware_compatibility
    if plan.rtx and level != "AMPERE_PLUS":
        return _open(f"{message}\nA plan of TensorRT-RTX does not tell which GPUs it is for.")
    used = (manifest.precisions.network or "", *manifest.precisions.layers) if plan.rtx else ()
    if lacking := [name for name in used if here < _RTX_SINCE.get(name, ())]:
        message += f"\nThat GPU has no {lacking[0]}."
    elif level == "AMPERE_PLUS" and here < (8,):
        message += "\nThe plan is hardware-compatible only with 8.0 and later."
    elif level == "AMPERE_PLUS":
        uncovered = capability not in _RTX_GPUS if plan.rtx else capability in JETSON
        return _open(f"{message}\nIts hardware compatibility does not cover that.") * uncovered
    remedy = "Build and check it on the GPU that will run it."
    return [RULES["device-mismatch"].finding(message, remedy=remedy)]


def judge_device(manifest: Manifest, device: Device) -> list[Finding]:
    if found := judge_compute_capability(manifest, device.compute_capability, "this machine"):
        return found
    ran_on, plan = manifest.ran_on, manifest.plan
    if ran_on is None or plan.rtx or plan.hardware_compatibility != "NONE":
        return []
    if (ran_on.gpu, ran_on.multiprocessors) == (device.name, device.multiprocessors):
        return []
    message = (
        f"The engine ran on {ran_on.gpu} with {ran_on.multiprocessors} multiprocessors. "
        f"This machine has {device.name} with {device.multiprocessors}."
    )
    if device.multiprocessors < ran_on.multiprocessors:
        return _open(f"{message}\nTensorRT refuses a plan that needs more than the GPU has.")
    return [RULES["device-differs"].finding(message)]


def judge_platform(manifest: Manifest, platform: str, where: str) -> list[Finding]:
    if (plan := manifest.plan).platform == platform:
        return []
    message = f"The engine passed for {plan.platform}, and {where} is {platform}."
    if plan.rtx:  # Its kernels are compiled where it is loaded.
        return _open(message)
    return [RULES["device-mismatch"].finding(message, remedy=f"Build it on {platform}.")]
