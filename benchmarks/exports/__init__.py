"""Models with the inputs that real ones have, and the faults that their exports can have."""

from typing import NamedTuple


class Entry(NamedTuple):
    """`shapes` takes a batch size and a length, and `sizes` has those at min, opt and max."""

    shapes: object
    sizes: tuple
    faults: dict  # By name: an input, and the nodes that make a wrong `new` of it, called `old`.

    @property
    def flags(self):
        def listed(sizes):
            shapes = self.shapes(*sizes).items()
            return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes)

        points = zip(("min", "opt", "max"), self.sizes, strict=True)
        return " ".join(f"--{point}Shapes={listed(sizes)}" for point, sizes in points)


def _whole(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def _real(name, value):
    return f"{name} = Constant<value = float {{{value}}}>()"


def _filled(value):
    return f"{_whole('v', value)} s = Shape(old) new = Expand(v, s)"


def _reordered(axis, *order):
    return f"{_whole('i', *order)} new = Gather<axis = {axis}>(old, i)"


def _with(operator, number):
    constant = _whole if isinstance(number, int) else _real
    return f"{constant('k', number)} new = {operator}(old, k)"


_FIRST_ROW = f"{_whole('z', 0)} r = Gather(old, z) s = Shape(old) new = Expand(r, s)"
_FROM_FIRST = (  # The positions that a model counts for itself, from each row's first.
    f"{_whole('z', 0)} {_whole('one', 1)} f = Gather<axis = 1>(old, z) s = Shape(old)"
    " e = Expand(one, s) a = Squeeze(one) c = CumSum<exclusive = 1>(e, a) new = Add(f, c)"
)
_IMAGE = {
    "negative pixels clipped": ("images", "new = Relu(old)"),
    "channels swapped": ("images", _reordered(1, 2, 1, 0)),
    "height and width swapped": ("images", "new = Transpose<perm = [0, 1, 3, 2]>(old)"),
}
_TOKENS = {
    "mask ignored": ("attention_mask", _filled(1)),
    "the first row's mask for all": ("attention_mask", _FIRST_ROW),
}
_DECODER = _TOKENS | {
    "positions ignored": ("position_ids", _FROM_FIRST),
    "positions off by one": ("position_ids", _with("Add", 1)),
    "cached keys ignored": ("past.0.key", _with("Mul", 0.0)),
    "keys for values": ("past.1.value", "new = Identity(past.1.key)"),
}
_LENGTHS = {
    "lengths halved": ("lengths", _with("Div", 2)),
    "the first row's length for all": ("lengths", _FIRST_ROW),
    "the longest length for all": (
        "lengths",
        "m = ReduceMax(old) s = Shape(old) new = Expand(m, s)",
    ),
}


def _decoder(layers, heads, width):
    def shapes(batch, past):
        new = 1 + past // 16
        cache = (f"past.{layer}.{part}" for layer in range(layers) for part in ("key", "value"))
        return {
            "input_ids": (batch, new),
            "attention_mask": (batch, past + new),
            "position_ids": (batch, new),
            **dict.fromkeys(cache, (batch, heads, past, width)),
        }

    return Entry(shapes, ((1, 1), (2, 32), (4, 112)), _DECODER)


def _batches(largest):
    return ((1, 0), (2, 0), (largest, 0))


MODELS = {
    "minilm": Entry(
        lambda *sizes: dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), sizes),
        ((1, 1), (2, 32), (4, 128)),
        _TOKENS
        | {
            "token types for the mask": ("attention_mask", "new = Identity(token_type_ids)"),
            "token types ignored": ("token_type_ids", _filled(0)),
            "vocabulary cut short": ("input_ids", _with("Min", 30000)),
        },
    ),
    "distilgpt2": _decoder(3, 12, 64),
    "llama": _decoder(2, 2, 32),
    "detr": Entry(
        lambda batch, _: {"images": (batch, 3, 320, 320), "orig_sizes": (batch, 2)},
        _batches(2),
        _IMAGE
        | {
            "boxes scaled by width for height": ("orig_sizes", _reordered(1, 1, 0)),
            "the first row's size for all": ("orig_sizes", _FIRST_ROW),
            "a size fixed by tracing": ("orig_sizes", _filled(640)),
        },
    ),
    "wav2vec2": Entry(
        lambda batch, samples: {"audio": (batch, samples), "lengths": (batch,)},
        ((1, 4000), (2, 16000), (4, 32000)),
        _LENGTHS | {"audio rectified": ("audio", "new = Abs(old)")},
    ),
    "conformer": Entry(
        lambda batch, frames: {"features": (batch, 80, frames), "lengths": (batch,)},
        ((1, 16), (2, 100), (4, 400)),
        _LENGTHS | {"negative features clipped": ("features", "new = Relu(old)")},
    ),
    "resnet18": Entry(lambda batch, _: {"images": (batch, 3, 224, 224)}, _batches(8), _IMAGE),
    "resnet18-pixels": Entry(
        lambda batch, _: {"images": (batch, 3, 224, 224)},
        _batches(4),
        {
            "bright pixels clipped": ("images", _with("Min", 127.0)),
            "scaled twice": ("images", _with("Div", 255.0)),
        },
    ),
    "denoiser": Entry(
        lambda batch, _: {"sample": (batch, 4, 32, 32), "timestep": (batch,), "label": (batch,)},
        _batches(4),
        {
            "a timestep fixed by tracing": ("timestep", _filled(1)),
            "timesteps wrap at 256": ("timestep", _with("Mod", 256)),
            "the first row's label for all": ("label", _FIRST_ROW),
        },
    ),
}
