"""Derive the table of build settings: python tools/catalog/builder.py CLONE_OF_NVIDIA_TENSORRT"""

import re
from collections.abc import Iterator

from tags import Tag, write_table

from pytest_trt.runtime.releases import CONFIG_PROPERTIES

ENUMS = (
    *("BuilderFlag", "DataType", "HardwareCompatibilityLevel", "MemoryPoolType"),
    *("NetworkDefinitionCreationFlag", "PreviewFeature", "TacticSource", "TensorFormat"),
)
# By our name for each: what `Release.needs` and the verdict on build options ask about.
NAMES = {field: attribute for field, (attribute, _) in CONFIG_PROPERTIES.items()} | {
    name: name
    for name in (
        *("IAttentionInputLayer", "load_library", "plugins_to_serialize", "queryKeys"),
        *("set_debug_listener", "weight_streaming_budget_v2"),
    )
}


def read(tag: Tag) -> Iterator[str]:
    """Yield `Enum.MEMBER` for the members of ENUMS, and the NAMES that the bindings define."""
    code = tag.code(*(path for path in tag.files("python/src/infer") if path.endswith(".cpp")))
    for member, enum in re.findall(r'\.value\(\s*"(\w+)",\s*(?:nvinfer1::)?(\w+)::k', code):
        if enum in ENUMS:
            yield f"{enum}.{member}"
    defined = set(re.findall(r'(?:\.def\w*\(|>\(\s*m,)\s*"(\w+)"', code))
    yield from (name for name, attribute in NAMES.items() if attribute in defined)


if __name__ == "__main__":
    write_table("builder", read)
