"""The page's examples, run in order as one program."""

import re

import pytest

from tests.support.docs import blocks

PAGE = "docs/gate/how-it-works.md"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_examples_run_and_print_what_their_comments_show(myledger, capsys):
    program = "\n".join(blocks(PAGE, "python"))
    names = {}
    try:
        # A slow machine must not turn an answer into a timeout.
        exec(program.replace("service.client()", "service.client(timeout=50)"), names)
    finally:
        names["cleanup"].close()

    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
