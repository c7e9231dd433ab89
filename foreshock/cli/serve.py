"""`foreshock serve`"""

import logging

import click

from .._errors import needs_extra
from .common import client_from_environment, database_option, setting, usage_errors

# Seconds that requests under way get after SIGTERM. A stalled body is refused before then.
SHUTDOWN_TIMEOUT = 15


@click.command()
@database_option
@click.option("--create", is_flag=True, help="Create the store. Use it for the first start only.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(database: str, create: bool, host: str, port: int) -> None:
    """Serve deposit decisions over HTTP, as a provider.

    Each Idempotency-Key executes at most once. Callers send FORESHOCK_PROVIDER_TOKEN as a bearer
    token, and credit only on result.verdict. The screening service comes from FORESHOCK_BASE_URL
    and FORESHOCK_API_KEY, with FORESHOCK_AUTH_HEADER if it takes no bearer token. This speaks plain
    HTTP: beyond loopback, put TLS in front of it.
    """
    with needs_extra("provider"):
        import uvicorn
    from ..provider import StoreError
    from ..provider.deposits import deposit_app
    from ..provider.server import TimedProtocol

    token = setting("FORESHOCK_PROVIDER_TOKEN")
    logging.basicConfig(format="%(levelname)s: %(asctime)s %(message)s")
    with client_from_environment() as client:
        try:
            with usage_errors(token="FORESHOCK_PROVIDER_TOKEN", database_url="--database"):
                app = deposit_app(client, token=token, database_url=database, create=create)
        except StoreError as error:
            raise click.ClickException(str(error)) from None
        uvicorn.run(
            app,
            host=host,
            port=port,
            http=TimedProtocol,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
        )
