"""`foreshock conformance`"""

import json
import sys
from collections import Counter

import attrs
import click
from rich import box
from rich.table import Table
from rich.text import Text

from .common import console, printable, usage_errors
from .settings import is_plain_http, optional_setting, setting, ssl_context_from_environment

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}


@click.command()
@click.argument("url")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
def conformance(url: str, as_json: bool) -> None:
    """Run the platform's nine checks on a provider.

    URL is the provider's base URL: https, or http on loopback. The token comes from
    FORESHOCK_PROVIDER_TOKEN. An https URL is reached with FORESHOCK_PROXY and FORESHOCK_CA_FILE,
    if they are set. The checks make one real execution, of a junk payload.

    A skipped check had no evidence: fix the failures first. Exits 0 only if all nine pass.
    """
    from ..provider.conformance import run_checks

    token = setting("FORESHOCK_PROVIDER_TOKEN")
    # Plain http means loopback, so ignore a proxy that was set for the screening service.
    proxy = None if is_plain_http(url) else optional_setting("FORESHOCK_PROXY")
    with usage_errors(base_url="URL", api_key="FORESHOCK_PROVIDER_TOKEN", proxy="FORESHOCK_PROXY"):
        checks = run_checks(url, token, ssl_context_from_environment(), proxy)
    counts = Counter(check.status for check in checks)
    passed = counts["passed"] == len(checks)
    if as_json:
        click.echo(json.dumps({"passed": passed, "checks": list(map(attrs.asdict, checks))}))
    else:
        table = Table("Check", "Result", "What was seen", box=box.SIMPLE_HEAD)
        for check in checks:
            seen = "\n".join(filter(None, [printable(check.observed), check.meaning]))
            table.add_row(check.name, Text(check.status, style=_COLOURS[check.status]), Text(seen))
        console().print(table)
        console().print(", ".join(f"{count} {status}" for status, count in counts.items()))
    sys.exit(0 if passed else 1)
