import re

import pytest

from tests.support import ROOT, run_python


def test_the_readme_shows_the_demos_real_output(foreshock):
    demo = foreshock("demo")

    lines = [line.rstrip() for line in demo.stdout.splitlines() if line.strip()]
    assert (demo.returncode, demo.stderr, len(lines)) == (0, "", 10)
    assert set(lines) <= set((ROOT / "README.md").read_text().splitlines())


@pytest.mark.parametrize(
    ("missing", "command", "extra"),
    [
        ("click", "demo", "cli"),
        ("trustme", "demo", "cli"),
        ("trustme", "sandbox", "cli"),
        ("starlette", "serve --database sqlite:///x", "provider"),
        ("sqlalchemy", "executions --database sqlite:///x", "provider"),
        ("psycopg", "executions --database postgresql://127.0.0.1/x", "postgres"),
    ],
)
def test_without_its_extra_a_command_says_what_to_install(missing, command, extra):
    source = """
        import sys
        sys.modules[sys.argv.pop(1)] = None
        from foreshock.cli import main
        try:
            main()
        except SystemExit as exit:
            print(exit.code)
    """
    assert f"pip install '.[{extra}]'" in run_python(source, missing, *command.split())


def test_the_help_groups_the_commands_and_sets_the_provider_apart(foreshock):
    sdk, _, provider = foreshock("--help").stdout.partition("a separate protocol")

    assert " ".join(re.findall(r"^  ([a-z]+)  ", sdk, re.M)) == "demo decide gate sandbox preflight"
    assert re.findall(r"^  ([a-z]+)  ", provider, re.M) == ["serve", "executions", "conformance"]
