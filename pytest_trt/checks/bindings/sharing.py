"""Which snapshot an update writes for each of a model's targets.

The targets share `NAME.json`. One whose bindings differ gets a file of its own, so that adding a
target leaves `NAME.json` as it is.
"""

from __future__ import annotations

from pathlib import Path

from pytest_trt.checks.bindings.consumers import contract_of
from pytest_trt.facts.findings import Blocked
from pytest_trt.facts.snapshot import Snapshot
from pytest_trt.rules.contract.changes import compare
from pytest_trt.rules.contract.unknowns import became_unknown
from pytest_trt.session import ModelSession


def sharers(session: ModelSession) -> list[ModelSession]:
    """Return the sessions that have this session's snapshot, from the newest TensorRT on."""
    peers = (peer for peer in session.peers.values() if peer.name == session.name)
    found = [peer for peer in peers if peer.snapshot_path == session.snapshot_path]
    return sorted(found, key=lambda peer: peer.model.target.version, reverse=True)


def keeper(session: ModelSession, stored: Snapshot | None) -> tuple[ModelSession, Snapshot] | None:
    """Return who keeps the shared snapshot, with its contract: the target that changes it least."""
    peers = sharers(session)

    def choose() -> tuple[ModelSession, Snapshot] | None:
        known = [(peer, each) for peer in peers if (each := _contract(peer, session, stored))]
        # A target that names no TensorRT cannot have a file of its own.
        known = [pair for pair in known if not pair[0].model.target.release] or known
        return min(
            known, key=lambda pair: len(compare(stored, pair[1])) if stored else 0, default=None
        )

    first = next(peer for peer in session.peers.values() if peer.name == session.name)
    return first.once(("keeper", session.snapshot_path), choose)  # Before any of them has written.


def _contract(peer: ModelSession, asker: ModelSession, stored: Snapshot | None) -> Snapshot | None:
    try:
        return contract_of(peer)
    except Blocked as blocked:  # What only another runner can tell stays as it is stored.
        return stored if blocked.finding.rule == "gpu-missing" else None
    finally:
        if peer is not asker:
            peer.stop_worker()


def differ(shared: Snapshot, current: Snapshot) -> bool:
    return bool(compare(shared, current) or became_unknown(shared, current))


def own_path(session: ModelSession) -> Path:
    return session.project.snapshot_path(f"{session.name}@{session.model.target.release}")
