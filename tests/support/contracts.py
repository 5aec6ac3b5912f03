"""Contracts made to order, for the rules that need no TensorRT."""

from pytest_trt.facts.snapshot import Range, Snapshot, TensorContract
from pytest_trt.files import snapshots


def _range(text):
    axes = [[int(size) for size in axis.split("..")] for axis in text.split()]
    return Range(*(tuple(axis[min(at, len(axis) - 1)] for axis in axes) for at in range(3)))


def tensor(name, sizes, dtype="FLOAT", *, format="LINEAR", values=False, mode="INPUT"):
    """`sizes` is as in `1..4..8 3 | 9..16 3`: min, opt and max, or min and max, of two profiles.

    With `values`, they are those of a shape tensor.
    """
    ranges = tuple(map(_range, sizes.split("|")))
    ends = [end for allowed in ranges for end in (allowed.min, allowed.max)]
    shape = tuple(s[0] if len(set(s)) == 1 else -1 for s in zip(*ends, strict=True))
    if values and mode == "INPUT":
        shape = (len(shape),)
    listed = ranges if -1 in shape or (values and mode == "INPUT") else ()
    location = "HOST" if values else "DEVICE"
    return TensorContract(name, mode, dtype, shape, location, values, format, None, listed)


def output(*arguments, **keywords):
    return tensor(*arguments, **keywords, mode="OUTPUT")


def engine(*tensors):
    """Return the contract, which has to be one that a snapshot could hold."""
    made = Snapshot(1, max(1, *(len(t.profiles) for t in tensors)), tensors)
    return snapshots.loads(snapshots.dumps(made).encode(), "the test's contract")


def same(sizes, *arguments, **keywords):
    """Return an engine whose output y is like its input x."""
    return engine(tensor("x", sizes, *arguments, **keywords), output("y", sizes))


def saved(contract, path):
    snapshots.write(path, contract)
    return path


def random_engine(seeded):
    """Return an engine, whether Triton can serve it, and whether a config can say all of it."""
    profiles = seeded.choice((1, 1, 2, 3))

    def varying():
        lows = (seeded.choice((1, 1, 2, 6)) for _ in range(profiles))
        return [f"{low}..{low + seeded.randint(1, 4)}" for low in lows]

    first = varying() if profiles > 1 or seeded.random() < 0.7 else [str(seeded.randint(1, 4))]
    ends = [[int(end) for end in text.split("..")] for text in first]
    covered = {size for pair in ends for size in range(pair[0], pair[-1] + 1)}
    servable, plain = True, len(covered) in (1, max(covered))
    tensors = []
    for index, mode in enumerate(["INPUT"] * seeded.randint(1, 2) + ["OUTPUT"] * 2):
        name = seeded.choice(("t", "a b:", 'q"\\', "é\n", "##[", "/x/#")) + str(index)
        axes = [
            first,
            *([str(seeded.randint(1, 9))] * profiles for _ in range(seeded.randint(0, 3))),
        ]
        dtype, keywords = seeded.choice(("FLOAT", "HALF", "BF16", "BOOL", "INT64")), {}
        oddity = seeded.randrange(24)
        if oddity == 0:
            dtype, servable = "FP8", False
        elif oddity == 1 and index:
            axes, servable = [], False
        elif oddity in (2, 3):
            axes.insert(seeded.randint(not index, len(axes)), varying())
        elif oddity == 4 and mode == "INPUT":
            dtype, keywords = "INT32", {"values": True}
        elif oddity == 5 and len(axes) > 2:
            keywords = {"format": "CHW4"}
        plain &= oddity > 5
        sizes = "|".join(" ".join(axis[p] for axis in axes) for p in range(profiles))
        tensors.append(tensor(name, sizes, dtype, mode=mode, **keywords))
    return engine(*tensors), servable, plain
