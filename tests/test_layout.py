"""tests/ has the folders of pytest_trt/, and each file in them is named after a module."""

from support.plans import ROOT

TESTS = ROOT / "tests"


def is_named_after_a_module(path):
    """Return whether a file is test_NAME.py or test_NAME_ASPECT.py, for a module or its package."""
    package = ROOT / "pytest_trt" / path.parent
    names = [package.name if m.stem == "__init__" else m.stem for m in package.glob("*.py")]
    return any(f"{path.stem}_".startswith(f"test_{name}_") for name in names)


def test_each_file_in_a_folder_is_named_after_a_module():
    files = [path.relative_to(TESTS) for path in TESTS.glob("*/**/test_*.py")]
    assert len(files) > 100
    assert [str(path) for path in files if not is_named_after_a_module(path)] == []


def test_no_folder_of_tests_can_shadow_a_package():
    # tests/ is on the path. A folder with no __init__.py gives way to any real package of its name.
    assert list(TESTS.rglob("__init__.py")) == [TESTS / "support/__init__.py"]
