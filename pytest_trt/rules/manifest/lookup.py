"""Find the manifests of an engine that is to be verified."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.manifest import Hashed, Manifest
from pytest_trt.facts.text import count, quote
from pytest_trt.files import manifests
from pytest_trt.files.snapshots import manifest_beside
from pytest_trt.rules.manifest.contents import differs, judge_engine
from pytest_trt.rules.table import RULES


def manifests_of(engine: Path, content: Hashed) -> list[tuple[str, Manifest]]:
    """Return the manifest of each plan in the file, with its path, or raise why there is none."""
    places = [engine, engine.resolve()] if engine.is_symlink() else [engine]
    named = filter(os.path.lexists, map(manifest_beside, places))
    own = [(path, manifests.read(path, str(path))) for path in named]
    if not any(m.plan.parts == 1 and not differs(m.engine, content) for _, m in own):
        # A manifest is named after its model, and its engine may have any name.
        others = [each for place in places for each in manifests.readable_in(place.parent)]
        files = {place.name for place in places}
        own += ((path, m) for path, m in others if m.engine.file in files)
        # A renamed engine is known by its bytes. One of the folder's other engines is no such case.
        own = own or [
            (path, m)
            for path, m in others
            if not differs(m.engine, content) and not path.with_name(m.engine.file).exists()
        ]
    if not own:
        message = f"{quote(str(engine))} has no manifest, such as {manifest_beside(engine)}."
        raise Blocked(RULES["manifest-missing"].finding(message))
    same = {m.plan.part: (str(p), m) for p, m in reversed(own) if not differs(m.engine, content)}
    if not same:
        raise Blocked(*judge_engine(str(engine), content, own[0][1].engine, str(own[0][0])))
    parts = max(manifest.plan.parts for _, manifest in same.values())
    if len(same) < parts:
        message = (
            f"{quote(str(engine))} holds {parts} plans, and has {count(len(same), 'manifest')}."
        )
        raise Blocked(RULES["manifest-missing"].finding(message))
    return [same[part] for part in sorted(same)]
