"""What `pyproject.toml` declares. `.ci/check-install` installs and uses each extra."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

# The extra that each part of the package may rely on. The first match counts.
PARTS = {
    "cli/serve.py": "provider",
    "cli/executions.py": "provider",
    "cli/": "cli",
    "gate/django/": "django",
    "gate/": "sqlalchemy",
    "provider/": "provider",
    "testing/": "testing",
    "_telemetry.py": "otel",
    "": None,
}


def brought_by(extra):
    """The packages that an install with this extra names."""
    names = set()
    for text in PROJECT["dependencies"] + PROJECT["optional-dependencies"].get(extra, []):
        requirement = Requirement(text)
        if requirement.name == "foreshock":
            names.update(*map(brought_by, requirement.extras))
        else:
            names.add(canonicalize_name(requirement.name))
    return names


def imported_by(path):
    """The top-level modules from outside the standard library, wherever a file imports them."""
    modules = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            modules.add(node.module)
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"foreshock"}


def test_each_imported_package_is_declared_by_the_extra_that_needs_it():
    distributions = packages_distributions()
    undeclared = []
    for path in ROOT.glob("foreshock/**/*.py"):
        name = path.relative_to(ROOT / "foreshock").as_posix()
        declared = brought_by(next(PARTS[part] for part in PARTS if name.startswith(part)))
        for module in imported_by(path):
            if declared.isdisjoint(map(canonicalize_name, distributions[module])):
                undeclared.append(f"{name} imports {module}")
    assert undeclared == []


@pytest.mark.parametrize(
    ("package", "extras"),
    [
        ("pytest", ["testing"]),
        ("time-machine", ["testing"]),
        ("starlette", ["provider"]),
        ("uvicorn", ["provider"]),
        ("django", ["django"]),
        ("psycopg", ["postgres"]),
        ("sqlalchemy", ["postgres", "provider", "sqlalchemy"]),
    ],
)
def test_a_package_comes_only_with_the_extras_that_need_it(package, extras):
    bringing = [name for name in PROJECT["optional-dependencies"] if package in brought_by(name)]
    assert sorted(bringing) == extras
