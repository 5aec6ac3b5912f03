"""What the plugin costs a run that does not use it."""

import sys


def test_free_when_unused(pytester):
    pytester.makefile(".toml", **{"pytest-trt": "not even TOML"})
    pytester.makepyfile("""
        import sys

        def test_modules():
            watched = ("pytest_trt", "numpy", "msgspec", "cuda.", "tensorrt", "jsonschema")
            assert {name for name in sys.modules if name.startswith(watched)} == {
                "pytest_trt", "pytest_trt.plugin", "pytest_trt.hookspecs", "pytest_trt.fixtures"
            }
    """)
    result = pytester.run(sys.executable, "-m", "pytest")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*trt:*")


def test_pytest_does_not_compile_our_modules_again(pytester):
    (pytester.path / "m.engine").write_bytes(b"")
    pytester.makepyfile("""
        from importlib.machinery import SourceFileLoader
        from pytest_trt.gate import evaluator

        def test_loaders():
            assert isinstance(evaluator.__spec__.loader, SourceFileLoader)
            assert not isinstance(__spec__.loader, SourceFileLoader)
    """)
    result = pytester.run(sys.executable, "-m", "pytest", "--trt-engine=m.engine", "-k", "loaders")
    assert result.parseoutcomes()["passed"] == 1
