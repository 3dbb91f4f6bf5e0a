"""The Rust core has no circle of imports. import-linter checks the same of the Python package."""

import graphlib
import re
from pathlib import Path

CORE = Path(__file__).parents[1] / "rust/core/src"
REEXPORTED = {"Error": "error", "Result": "error"}


def code_of(path):
    """The text without its comments and its tests."""
    return re.sub(r"//.*", "", path.read_text().partition("#[cfg(test)]\nmod tests {")[0])


def named_after(prefix, code):
    """The first part of each path that follows `prefix::`, alone or in braces."""
    for names in re.findall(rf"\b{prefix}::(\{{[^;]*\}}|\w+)", code):
        for name in re.findall(r"(?:^\{?|,)\s*(\w+)", re.sub(r"::\{[^}]*\}", "", names)):
            yield REEXPORTED.get(name, name)


def assert_no_circle(imports):
    graphlib.TopologicalSorter({name: used - {name} for name, used in imports.items()}).prepare()


def test_the_modules_of_the_core_import_one_way():
    imports = {}
    for path in CORE.rglob("*.rs"):
        parts = path.relative_to(CORE).with_suffix("").parts
        if "tests" not in parts:
            imports.setdefault(parts[0], set()).update(named_after("crate", code_of(path)))
    assert "pass" in imports["solver"]
    assert_no_circle(imports)


def test_the_files_of_the_solver_import_one_way():
    imports = {path.stem: set(named_after("super", code_of(path))) for path in (CORE / "solver").glob("*.rs")}
    accelerators = "".join(map(code_of, (CORE / "solver/accelerate").glob("*.rs")))
    imports["accelerate"] = set(named_after("solver", accelerators))
    assert {"objective", "line_search"} <= imports["newton"]
    assert_no_circle(imports)
