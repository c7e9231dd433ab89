"""`foreshock serve`"""

import logging

import click

from .._command_advice import for_commands
from .._errors import needs_extra
from .common import database_option, usage_errors
from .settings import SERVICE_HELP, client_from_environment, setting

# Seconds that requests under way get after SIGTERM. A stalled body is refused before then.
SHUTDOWN_TIMEOUT = 15


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        # Only a decision's log record has a cause. Its advice is reworded for a command's user.
        return for_commands(line, record.cause) if hasattr(record, "cause") else line


@click.command(epilog=SERVICE_HELP)
@database_option
@click.option("--create", is_flag=True, help="Create the store. Use it for the first start only.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--no-require-sender",
    is_flag=True,
    help="Screen deposits that have no from_address, instead of refusing them. Use it only if "
    "the service finds the sender on the chain by itself.",
)
def serve(database: str, create: bool, host: str, port: int, no_require_sender: bool) -> None:
    """Serve deposit decisions over HTTP, as a provider.

    Each Idempotency-Key executes at most once. Callers send FORESHOCK_PROVIDER_TOKEN as a bearer
    token. They must credit only on result.verdict, and only once for each deposit_ref, since one
    deposit can be sent under two keys.

    This speaks plain HTTP. For callers on other hosts, put a TLS proxy in front of it.
    """
    with needs_extra("provider"):
        import uvicorn
    from ..provider import StoreError
    from ..provider.deposits import deposit_app
    from ..provider.server import TimedProtocol

    token = setting("FORESHOCK_PROVIDER_TOKEN")
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter("%(levelname)s: %(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    with client_from_environment() as client:
        try:
            with usage_errors(token="FORESHOCK_PROVIDER_TOKEN", database_url="--database"):
                app = deposit_app(
                    client,
                    token=token,
                    database_url=database,
                    create=create,
                    require_sender=not no_require_sender,
                )
        except StoreError as error:
            raise click.ClickException(str(error)) from None
        uvicorn.run(
            app,
            host=host,
            port=port,
            http=TimedProtocol,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
        )
