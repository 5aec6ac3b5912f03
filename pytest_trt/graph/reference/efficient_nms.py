"""TensorRT's plugin `EfficientNMS_TRT` in ONNX's own operators, for ONNX Runtime."""

from __future__ import annotations

import onnx
import onnx.parser

_CONSTANTS = {"zero": 0, "one": 1, "two": 2, "four": 4, "rest": -1}
# `found` becomes [batch, anchors, 1 or classes, 4]. With anchors, the plugin decodes the boxes.
_BOXES = """
    cube = Constant<value = int64[3] {0, 0, -1}>() raw = Reshape(given_scores, cube)
    shape = Shape(raw) lead = Slice(shape, zero, two) wide = Concat<axis = 0>(lead, rest, four)
    given = Reshape(boxes, wide)
"""
_PLAIN = "found = Identity(given)"
_PRIORS = "tall = Constant<value = int64[4] {0, -1, 1, 4}>() priors = Reshape(anchors, tall)"
_ORDERED = """
    {0}_first = Slice({0}, zero, two, rest) {0}_second = Slice({0}, two, four, rest)
    {0}_low = Min({0}_first, {0}_second) {0}_high = Max({0}_first, {0}_second)
    {0}_ordered = Concat<axis = 3>({0}_low, {0}_high)
""".format
_FROM_CORNERS = f"""{_PRIORS} {_ORDERED("given")} {_ORDERED("priors")}
    found = Add(given_ordered, priors_ordered)
"""
_FROM_CENTRES = f"""{_PRIORS}
    shift = Slice(given, zero, two, rest) growth = Slice(given, two, four, rest)
    middle = Slice(priors, zero, two, rest) extent = Slice(priors, two, four, rest)
    moved = Mul(shift, extent) at = Add(moved, middle) factor = Exp(growth)
    sized = Mul(factor, extent) found = Concat<axis = 3>(at, sized)
"""
_CORNERS = "corners = Identity(found)"
_CENTRES = """
    centre = Slice(found, zero, two, rest) size = Slice(found, two, four, rest)
    half = Constant<value = float {0.5}>() reach = Mul(size, half)
    low = Sub(centre, reach) high = Add(centre, reach) corners = Concat<axis = 3>(low, high)
"""
# Each pair of a class and an anchor is a candidate. Those of one `rivals` row suppress each other.
_SELECT = """
    batch = Gather(shape, zero) count = Gather(shape, one) classes = Gather(shape, two)
    each = Concat<axis = 0>(shape, four) spread = Expand(corners, each)
    by_class = Transpose<perm = [0, 2, 1, 3]>(spread)
    start = Constant<value = int64 {{0}}>() step = Constant<value = int64 {{1}}>()
    end = Gather(classes, start) ids = Range(start, end, step)
    background = Constant<value = int64 {{{background_class}}}>() unwanted = Equal(ids, background)
    never = Constant<value = float {{{never}}}>() active = {activation}(raw)
    wanted = Where(unwanted, never, active) ranked = Transpose<perm = [0, 2, 1]>(wanted)
    all = Mul(classes, count) rivals = Identity({rivals})
    box_rows = Concat<axis = 0>(rest, rivals, four) score_rows = Concat<axis = 0>(rest, one, rivals)
    candidates = Reshape(by_class, box_rows) merits = Reshape(ranked, score_rows)
    most = Constant<value = int64[1] {{{max_output_boxes}}}>()
    overlap = Constant<value = float[1] {{{iou_threshold}}}>()
    least = Constant<value = float[1] {{{score_threshold}}}>()
    selected = NonMaxSuppression(candidates, merits, most, overlap, least)

    row = Gather<axis = 1>(selected, zero) column = Gather<axis = 1>(selected, two)
    offset = Mul(row, rivals) places = Add(offset, column)
    flat = Reshape(ranked, rest) picked = GatherND(flat, places) length = Shape(flat)
    blank = Expand(never, length) marked = ScatterND(blank, places, picked)
    per_image = Concat<axis = 0>(batch, all) surviving = Reshape(marked, per_image)
    slots = Concat<axis = 0>(batch, most) padding = Expand(never, slots)
    padded = Concat<axis = 1>(surviving, padding) best, order = TopK(padded, most)
    used = Greater(best, never) nothing = Constant<value = float {{0}}>()
    scores = Where(used, best, nothing) index = Where(used, order, start)
    label = Div(index, count) labels = Cast<to = 6>(label)
    ones = Cast<to = 6>(used) running = CumSum(ones, step) number = Gather<axis = 1>(running, rest)
    listed = Concat<axis = 0>(batch, all, four) table = Reshape(by_class, listed)
    upright = Concat<axis = 0>(slots, one) quads = Concat<axis = 0>(slots, four)
    single = Reshape(index, upright) fourfold = Expand(single, quads)
    taken = GatherElements<axis = 1>(table, fourfold) real = Reshape(used, upright)
    kept = Where(real, taken, nothing)
"""
_DEFAULTS = {
    "background_class": -1,
    "iou_threshold": 0.5,
    "max_output_boxes": 100,
    "score_threshold": 0.5,
}


def spell_out(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Return the nodes that do what this one does. They need opset 11."""
    if node.op_type != "EfficientNMS_TRT" or len(node.output) != 4:
        return [node]
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    # PyTorch writes a tuple of one number as a list, and TensorRT reads its first.
    given = {key: v[0] if isinstance(v, list) else v for key, v in given.items() if v != []}
    centres = given.get("box_coding")
    decode = _PLAIN if len(node.input) < 3 else _FROM_CENTRES if centres else _FROM_CORNERS
    select = _SELECT.format(
        **{key: given.get(key, default) for key, default in _DEFAULTS.items()},
        never=-(2.0**60),  # Below any score, and a number that no rounding changes.
        activation="Sigmoid" if given.get("score_activation") else "Identity",
        rivals="all" if given.get("class_agnostic") else "count",
    )
    constants = (f"{n} = Constant<value = int64[1] {{{v}}}>()" for n, v in _CONSTANTS.items())
    text = " ".join((*constants, _BOXES, decode, _CENTRES if centres else _CORNERS, select))
    outer = dict(zip(("boxes", "given_scores", "anchors"), node.input, strict=False))
    outer |= zip(("number", "kept", "scores", "labels"), node.output, strict=True)
    nodes = list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)
    for names in (names for each in nodes for names in (each.input, each.output)):
        names[:] = [outer.get(name, f"{node.output[0]}/{name}") for name in names]
    return nodes
