"""Tell a waiver's reason from the words that only hold its place."""

import re

PLACEHOLDER = "say why this is safe"  # In the waiver that a failure offers.
_FILLER = re.compile(rf"\b({PLACEHOLDER}|todo|tbd|fixme)\b")


def is_placeholder(reason: str) -> bool:
    words = " ".join(re.findall(r"[^\W_]+", reason.casefold()))
    return not _FILLER.sub("", words).strip()
