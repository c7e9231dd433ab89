import re

import pytest

from tests.support import run_python


def test_the_demo_shows_each_verdict_and_each_recovery(foreshock):
    demo = foreshock("demo")

    assert (demo.returncode, demo.stderr) == (0, "")
    assert re.findall(r"(dep_\d+) .*? (CREDIT|REJECT|HOLD) +(risk \w+|\w+)", demo.stdout) == [
        ("dep_1001", "CREDIT", "risk low"),
        ("dep_1002", "REJECT", "risk severe"),
        ("dep_1003", "HOLD", "SCREENING_DEGRADED"),
        ("dep_1003", "CREDIT", "risk low"),
        ("dep_1004", "HOLD", "SERVER_ERROR"),
        ("dep_1004", "CREDIT", "risk low"),
        ("dep_1005", "HOLD", "TIMEOUT"),
    ]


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
