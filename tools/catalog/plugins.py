"""Derive the table of stock plugins: python tools/catalog/plugins.py CLONE_OF_NVIDIA_TENSORRT"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from tags import Tag, write_table

# A creator is registered by initLibNvInferPlugins, or else as the library is loaded.
REGISTERED = r"(?:initializePlugin<[\w:]*?|REGISTER_TENSORRT_PLUGIN\()(\w+)[>)]"
DEPRECATION = re.compile(r' TRT_DEPRECATED\w*(?:\((?:\s*"[^"]*")+\))?\s*')


def read(tag: Tag) -> Iterator[str]:
    """Yield the name of each plugin that the library registers."""
    folders = defaultdict(list)
    for path in tag.files("plugin"):
        is_kernel = re.search(r"cubin|fused_multihead|[._]sm\d", path)
        if path.endswith((".cpp", ".h", ".cu")) and not is_kernel:
            folders[posixpath.dirname(path)].append(path)
    sources = [
        [DEPRECATION.sub(" ", tag.code(path)) for path in paths] for paths in folders.values()
    ]
    everything = "\n".join(text for texts in sources for text in texts)
    aliases = dict(re.findall(r"using (\w+Creator) = (\w+)<", everything))
    for registered in set(re.findall(REGISTERED, everything)):
        creator = aliases.get(registered, registered)
        declared = re.compile(rf"class {creator}\b[^;]*?\{{")
        folder = next((texts for texts in sources if any(map(declared.search, texts))), None)
        if folder is None:  # v10.2.0 lacks the files of two old versions of one plugin.
            print(f"{tag.name} has no source for {creator}")
        else:
            yield name_of(creator, folder)


def name_of(creator: str, files: list[str]) -> str:
    """Return what a creator's getPluginName returns."""
    assigned = rf"\b{creator}::{creator}\(\)(?:(?!\n\}}).)*?mPluginName = ([^;]+);"
    body = r"getPluginName\(\)[^{;]*\{.*?return ([^;]+);"
    defined = rf"\b{creator}(?:<\w+>)?::{body}"
    inline = rf"class {creator}\b(?:(?!\n\}};).)*?{body}"
    for pattern in assigned, defined, inline:
        for text in files:
            if match := re.search(pattern, text, re.DOTALL):
                return value_of(match[1], "\n".join([text, *files]))
    base = re.search(rf"class {creator}\b[^:]*: public (?:\w+::)*(\w+)", "\n".join(files))
    return name_of(base[1], files)


def value_of(expression: str, text: str) -> str:
    """Return the string that a literal, a constant or an element of a constant array stands for."""
    if expression.startswith('"'):
        return expression.strip('"')
    constant, index = re.match(r"(?:\w+::)*(\w+)(?:\[(\d+)\])?", expression).groups()
    definition = re.search(rf'\b{constant}(?:\[\d*\])?\s*[={{(]\s*\{{?\s*("[^;]+);', text)
    return re.findall(r'"([^"]+)"', definition[1])[int(index or 0)]


if __name__ == "__main__":
    write_table("plugins", read)
