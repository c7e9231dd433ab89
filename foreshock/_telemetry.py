"""Logs, spans and metrics. They name the deposit_ref, never an address or an amount.

Handlers and exporters are the application's code, so each is run under a guard: by then the
service may have stored a verdict, and the ledger must get to see it.
"""

import logging
import traceback
from contextlib import suppress
from typing import Any

from ._decision import Cause, Decision, NextStep
from ._deposit import Deposit
from ._version import __version__

_logger = logging.getLogger("foreshock")

_FIELDS = ("deposit_ref", "round", "verdict", "cause", "next_step", "reason_codes")
_HTTP_FIELDS = ("retry_after", "status_code", "request_id")
# The default buckets are meant for milliseconds.
_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0]


def log_decision(decision: Decision, began_back_off: bool) -> None:
    if decision.next_step is NextStep.ALERT or decision.cause in (Cause.TLS, Cause.UNRECOGNIZED):
        _log_hold(logging.ERROR, decision)
    elif "BUDGET_EXHAUSTED" in decision.reason_codes:
        _log(logging.ERROR, decision, "The screening budget is spent: raise it, or wait.")
    elif decision.next_step is NextStep.REVIEW or decision.cause not in (None, Cause.BACKING_OFF):
        _log_hold(logging.WARNING, decision)
    if began_back_off:
        _log(logging.WARNING, decision, "Backing off: for now, calls will HOLD without being sent.")


def log_blind_spot(deposit: Deposit, decision: Decision) -> None:
    _log(logging.WARNING, decision, "Coverage was degraded: record the blind spot.")


def log_callback_error(decision: Decision, error: Exception) -> None:
    _log(logging.ERROR, decision, "on_coverage_degraded raised %s", describe_error(error))


def describe_error(error: BaseException) -> str:
    """Return the type and the stack. A database's message would quote addresses and amounts."""
    stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    return f"{type(error).__name__}\n{stack}"


def emit(logger: logging.Logger, level: int, message: str, *args: object, **fields: object) -> None:
    """Log with `fields` as attributes. `extra=` would raise for one that a record factory sets."""
    if logger.isEnabledFor(level):
        with suppress(Exception):
            path, line = logger.findCaller(stacklevel=2)[:2]
            record = logger.makeRecord(logger.name, level, path, line, message, args, None)
            vars(record).update(fields | vars(record))
            logger.handle(record)


def _log_hold(level: int, decision: Decision) -> None:
    # A refused key and a refused field are both BAD_STATUS, but different people fix them.
    cause = f"HTTP {decision.status_code}" if decision.cause is Cause.BAD_STATUS else decision.cause
    label = f"{decision.next_step}, {cause}" if cause else decision.next_step
    _log(level, decision, f"{label}: %s", decision.detail)


def _log(level: int, decision: Decision, template: str, *args: object) -> None:
    """Error trackers group records by template, so whatever varies by deposit goes in `args`."""
    record = decision.to_dict() | {"reason_codes": decision.reason_codes}
    fields = {name: record[name] for name in _FIELDS + _HTTP_FIELDS}
    args = (fields["verdict"], decision.deposit_ref, *args)
    emit(_logger, level, f"%s for %r. {template}", *args, **fields)


class Tracing:
    """A span and a duration for each call, where the OpenTelemetry API is installed."""

    def __init__(self) -> None:
        self._tracer: Any = None
        with suppress(Exception):
            from opentelemetry import context, metrics, trace

            self._context = context
            self._trace = trace
            self._duration = metrics.get_meter("foreshock", __version__).create_histogram(
                "foreshock.decide.duration",
                unit="s",
                description="Time taken by decide().",
                explicit_bucket_boundaries_advisory=_BUCKETS,
            )
            self._tracer = trace.get_tracer("foreshock", __version__)

    def start(self) -> tuple[Any, Any] | None:
        """Start a span and make it current, so that the lane's work falls under it."""
        if self._tracer is not None:
            with suppress(Exception):
                span = self._tracer.start_span("foreshock.decide", kind=self._trace.SpanKind.CLIENT)
                if span is self._trace.INVALID_SPAN:  # No tracing is set up.
                    return span, None
                return span, self._context.attach(self._trace.set_span_in_context(span))
        return None

    def finish(self, started: tuple[Any, Any] | None, decision: Decision | None) -> None:
        """End what `start` began. There is no decision if the call was interrupted."""
        if started is None:
            return
        span, token = started
        if decision is not None:
            with suppress(Exception):
                self._describe(span, decision)
        if token is not None:
            with suppress(Exception):
                self._context.detach(token)
                span.end()

    def _describe(self, span: Any, decision: Decision) -> None:
        labels = {
            "foreshock.verdict": decision.verdict.value,
            "foreshock.next_step": decision.next_step.value,
        }
        if decision.cause is not None:
            labels["foreshock.cause"] = decision.cause.value
        if decision.cause not in (None, Cause.UNRECOGNIZED):  # Otherwise a verdict arrived.
            labels["error.type"] = labels["foreshock.cause"]
            span.set_status(self._trace.StatusCode.ERROR)
        if span.is_recording():
            ref = decision.deposit_ref
            span.set_attributes(
                labels | {"foreshock.deposit_ref": ref, "foreshock.round": decision.round}
            )
        self._duration.record(decision.elapsed, labels)
