import re

from foreshock.preflight.report import MUSTS, NOTES
from tests.support.docs import PAGES


def test_the_assumptions_name_every_check_of_the_preflight_and_no_other():
    section = PAGES["docs/contract.md"].split("## What we assume")[1].split("\n## ")[0]
    last_column = "".join(re.findall(r"\|([^|]*)\|$", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", last_column)) == {*MUSTS, *NOTES}
