"""What each release of full TensorRT has. The tools in `tools/catalog/` derive the tables."""

from __future__ import annotations

# A release is its major and minor version. TensorRT 9 was never released for general use.
Version = tuple[int, int]

RELEASES: tuple[Version, ...] = (
    (8, 5),
    (8, 6),
    *((10, minor) for minor in range(17)),
    (11, 0),
    (11, 1),
)


def asked_for(target: str) -> Version:
    """Return the release that a `target` names. With no minor version, that is the last known."""
    major, *rest = (int(part) for part in target.split(".") if part != "x")
    minors = rest[:1] or [minor for each, minor in RELEASES if each == major] or [0]
    return major, minors[-1]


def listed(version: Version) -> Version:
    """Return the release whose tables stand for `version`: itself, or the last one before it."""
    return max((each for each in RELEASES if each <= version), default=RELEASES[0])


def spelled(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def has_weak_typing(major: int | None) -> bool:
    """Return whether flags can choose a build's precision. None stands for TensorRT 10."""
    return major in (None, 8, 9, 10)
