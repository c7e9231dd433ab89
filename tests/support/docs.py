"""Running the examples of a page, against a sandbox that the environment names."""

import doctest
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import FORESHOCK, ROOT

PAGES = {
    str(p.relative_to(ROOT)): p.read_text()
    for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.fixture
def docs_environment(sandbox, monkeypatch):
    monkeypatch.setenv("FORESHOCK_BASE_URL", sandbox.url)
    monkeypatch.setenv("FORESHOCK_API_KEY", sandbox.api_key)
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", "token")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(FORESHOCK).parent), prepend=os.pathsep)


@pytest.fixture
def run_python_blocks(pytester, docs_environment):
    """Runs a page's `python` blocks as one test file, with any further arguments for pytest.

    `before` is what the page takes for granted, and `after` tests what its examples did.
    """

    def run(page, before="", after="", *arguments):
        examples = "\n".join(blocks(page, "python"))
        pytester.makepyfile("\n".join([before, examples, after]))
        result = pytester.runpytest_subprocess("-rp", *arguments)
        printed = result.stdout.str()
        assert result.ret in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), printed
        # `-k` may shorten a drill, but it must not leave out a whole test.
        tests = re.findall(r"^(?:async )?def (test_\w+)", f"{examples}\n{after}", re.MULTILINE)
        assert set(tests) <= set(re.findall(r"^PASSED \S+::(\w+)", printed, re.MULTILINE))

    return run


@pytest.fixture
def run_console_blocks(tmp_path, docs_environment):
    """Runs the `$` lines of a page's `console` blocks in `tmp_path`, and compares the output.

    `...` on the page matches anything. `prepare` may rewrite the script first.
    """

    def run(page, prepare=str):
        lines = "".join(blocks(page, "console")).splitlines(keepends=True)
        script = prepare("".join(line[2:] for line in lines if line.startswith("$ ")))
        shown = "".join(line for line in lines if not line.startswith("$ "))
        (tmp_path / "foreshock").symlink_to(ROOT / "foreshock")
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        printed = subprocess.run(["bash", "-c", script], cwd=tmp_path, timeout=180, **output).stdout
        for crash in ("Traceback (most recent call last)", "command not found"):
            assert crash in shown or crash not in printed, printed  # `...` would match it.
        # A column's width depends on what it holds, such as an age.
        loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, loosely), printed

    return run
