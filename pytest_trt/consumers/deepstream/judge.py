"""Judge an engine by an nvinfer config. nvinfer uses profile 0, and binding 0 for the image."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_trt.consumers.deepstream.config import COLOURS, MAX_BATCH, ORDERS, NvinferConfig
from pytest_trt.consumers.deepstream.keys import PARSERS
from pytest_trt.consumers.source import span
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding
from pytest_trt.facts.snapshot import DYNAMIC, Snapshot, TensorContract
from pytest_trt.facts.text import count, dims, names, quote
from pytest_trt.rules.table import RULES

_TYPES = ("FLOAT", "HALF", "INT8", "UINT8", "BOOL", "INT32", "INT64", UNKNOWN)
_INPUT = "deepstream-input-mismatch"


def judge_engine(config: NvinferConfig, engine: Snapshot, *, built: bool = False) -> list[Finding]:
    """`built`: the engine is the one that nvinfer builds with this config."""
    if obstacles := list(_obstacles(config, engine)):
        return obstacles
    image = engine.tensors[0]
    batch = _fixed_batch if built and not config.builder else _batch
    findings = [*batch(config, engine), *_outputs(config, engine)]
    if not config.preprocessed:
        findings += _image(config, image)
    elif config.dims:
        findings += _size(config, image, fed=False)
    if len(engine.inputs) > 1 and not config.has_library:
        others = names(list(engine.inputs)[1:])
        findings.append(
            config.finding(
                _INPUT,
                "custom-lib-path",
                f"nvinfer feeds {quote(image.name)}, and no library initializes {others}.",
                config.write("custom-lib-path", "LIB.so")
                + ", for a library with NvDsInferInitializeInputLayers.",
                list(engine.inputs)[1],
            )
        )
    return findings


def _obstacles(config: NvinferConfig, engine: Snapshot) -> Iterator[Finding]:
    def refuse(tensor: TensorContract, problem: str, remedy: str | None = None) -> Finding:
        message = f"nvinfer cannot serve {tensor}: {problem}."
        return RULES["deepstream-cannot-serve"].finding(message, tensor=tensor.name, remedy=remedy)

    image = engine.tensors[0]
    for tensor in engine.tensors:
        if tensor.dtype not in _TYPES:
            yield refuse(tensor, f"it has no data type for {tensor.dtype}")
        elif tensor.mode == "INPUT" and (tensor.shape_tensor or not tensor.shape):
            yield refuse(tensor, "it takes each input for a batch of data in device memory")
        elif tensor.mode == "OUTPUT" and DYNAMIC in tensor.range(0).opt:
            remedy = "Pad it to a fixed size inside the model, and rebuild."
            yield refuse(tensor, "it sizes buffers once, and the data decides this size", remedy)
    if image.mode != "INPUT":
        yield refuse(image, "it takes binding 0 for the input")
    elif config.preprocessed or image.dtype not in _TYPES or image.shape_tensor or not image.shape:
        return
    elif len(image.shape) != 4:
        remedy = "Export the image as the first input, with a batch axis, or feed it from "
        remedy += f"nvdspreprocess with {config.properties.setting('input-tensor-from-meta', 1)}"
        yield refuse(image, "it takes binding 0 for a batch of images, with four axes", remedy)
    elif image.dtype not in ("FLOAT", UNKNOWN) or image.format_in(0) not in ("LINEAR", UNKNOWN):
        remedy = "Rebuild with an input of type FP32 and a linear format."
        yield refuse(
            image, f"it writes FP32 pixels, not {image.dtype} {image.format_in(0)}", remedy
        )


def _fixed_batch(config: NvinferConfig, engine: Snapshot) -> Iterator[Finding]:
    """The engine has another batch than the config only where the export has fixed it."""
    if tensor := next(
        (t for t in engine.inputs.values() if t.range(0).max[0] != config.batch), None
    ):
        size = tensor.range(0).max[0]
        yield config.finding(
            "deepstream-batch-mismatch",
            "batch-size",
            f"batch-size is {config.batch}, and the model has a fixed batch of {size}.\n"
            "nvinfer changes only the inputs' size. Layers that use the old one fail, or go wrong.",
            f"{config.write('batch-size', size)}, or export the model with a dynamic batch.",
            tensor.name,
        )


def _batch(config: NvinferConfig, engine: Snapshot) -> Iterator[Finding]:
    image = engine.tensors[0]
    # Every input is given the image's batch size, or its own minimum.
    tightest = min(engine.inputs.values(), key=lambda tensor: tensor.range(0).max[0])
    low, high = image.range(0).min[0], tightest.range(0).max[0]
    if config.batch > high or (config.batch < low and config.dims):
        tensor = tightest if config.batch > high else image
        allowed = tensor.range(0)
        outcome = "builds another" if config.sources else "does not start"
        yield config.finding(
            "deepstream-batch-mismatch",
            "batch-size",
            f"batch-size is {config.batch}, and profile 0 takes "
            f"{span(allowed.min[0], allowed.max[0])} for {quote(tensor.name)}.\n"
            + (
                f"nvinfer discards the engine, and {outcome}."
                if tensor is image
                else "Batches fail."
            ),
            config.write("batch-size", high if config.batch > high else min(low, MAX_BATCH)),
            tensor.name,
        )
    elif config.batch < low:
        message = (
            f"batch-size is {config.batch}, and nvinfer pads each batch to the engine's {low}."
        )
        remedy = config.write("batch-size", low)
        yield config.finding(
            "consumer-setting-misleading", "batch-size", message, remedy, image.name
        )


def planar(sizes: tuple[int, ...], order: int) -> tuple[int, ...]:
    """Return channels, height and width of a batch of images in that order."""
    return (sizes[-1], *sizes[1:-1]) if order else sizes[1:]


def _image(config: NvinferConfig, image: TensorContract) -> Iterator[Finding]:
    opt = image.range(0).opt
    channels = planar(opt, config.order)[0]
    other = planar(opt, 1 - config.order)
    what = f"{quote(image.name)} is {dims(opt)}"
    if config.order and not config.dims and other[0] == 1 and COLOURS[config.colour] == "GRAY":
        channels = 1  # Read from axis 1, and one plane is the same in both orders.
    elif channels not in (1, 3) and other[0] in (1, 3):
        remedy = config.write("network-input-order", 1 - config.order)
        if config.dims != other and not config.order:
            remedy += f" and {config.properties.setting('infer-dims', other)}"
        message = f"the input order is {ORDERS[config.order]}, and {what}."
        yield config.finding(_INPUT, "network-input-order", message, remedy, image.name)
        return
    elif config.order and not config.dims and planar(opt, 0) != planar(opt, 1):
        message = f"without infer-dims, nvinfer takes axis 1 for the channels, and {what}."
        remedy = config.write("infer-dims", planar(opt, 1))
        yield config.finding(_INPUT, "network-input-order", message, remedy, image.name)
    elif config.dims:
        yield from _size(config, image, fed=True)
    colour = COLOURS[config.colour]
    if channels != (1 if colour == "GRAY" else 3):
        remedy = "nvinfer makes 1 or 3 channels. Feed this input from nvdspreprocess, with "
        remedy += config.properties.setting("input-tensor-from-meta", 1)
        if channels in (1, 3):
            remedy = config.write("model-color-format", 2 if channels == 1 else 0)
            remedy += " for RGB, or 1 for BGR" if channels == 3 else ""
        message = f"the colour format is {colour}, and {what}, with {count(channels, 'channel')}."
        yield config.finding(_INPUT, "model-color-format", message, remedy, image.name)
    elif config.offsets not in (0, channels):
        message = f"there are {count(config.offsets, 'offset')} for {count(channels, 'channel')}."
        remedy = f"Give one a channel, as in {config.properties.setting('offsets', [0] * channels)}"
        yield config.finding(_INPUT, "offsets", message, remedy, image.name)


def _size(config: NvinferConfig, image: TensorContract, *, fed: bool) -> Iterator[Finding]:
    """`fed`: nvinfer scales the frames to these dims itself."""
    allowed, given = image.range(0), config.dims or ()
    low, opt, high = (planar(end, config.order) for end in (allowed.min, allowed.opt, allowed.max))
    has = f"{config.dims_key} is {';'.join(map(str, given))} as channels, height and width"
    remedy = config.write("infer-dims", opt) if len(opt) == 3 else f"Take {config.dims_key} out."
    if len(opt) != 3 or not all(a <= b <= c for a, b, c in zip(low, given, high, strict=True)):
        takes = ";".join(map(span, low, high))
        message = f"{has}, and profile 0 takes {takes} for {quote(image.name)}."
    elif fed and given != opt:
        message = (
            f"{has}, and profile 0 is tuned for {';'.join(map(str, opt))}.\n"
            "nvinfer scales frames to the first and runs the engine at the second."
        )
        remedy += ", or rebuild with that size in --optShapes."
    else:
        return
    yield config.finding(_INPUT, config.dims_key, message, remedy, image.name)


def _outputs(config: NvinferConfig, engine: Snapshot) -> Iterator[Finding]:
    rule, outputs = "deepstream-output-missing", engine.outputs
    absent = [name for name in config.outputs if name and name not in outputs]
    for name in absent:
        message = f"the engine has no output {quote(name)}, only {names(outputs)}."
        remedy = config.write("output-blob-names", list(outputs))
        yield config.finding(rule, "output-blob-names", message, remedy, name)
    if absent or config.parser or config.kind not in PARSERS:
        return
    key, problems = PARSERS[config.kind], []
    parsed = all(any(word in name for name in outputs) for word in ("bbox", "cov"))
    if config.kind == 0 and config.classes is not None and not parsed:
        problems.append(
            "nvinfer's own detector parser needs outputs with bbox and cov in their names, and "
            f"the engine has {names(outputs)}."
        )
    elif config.kind == 3:
        problems.append("nvinfer has no parser of its own for instance masks, and does not start.")
    if config.properties.values.get(key):
        message = "\n".join((*problems, f"With no custom-lib-path, nvinfer ignores {key}."))
        yield config.finding(rule, key, message, config.write("custom-lib-path", "LIB.so"))
    elif problems:
        remedy = config.write(key, "FUNCTION") + ", from your custom-lib-path."
        yield config.finding(rule, "network-type", problems[0], remedy)
