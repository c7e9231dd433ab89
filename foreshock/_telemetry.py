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
from ._redact import Redactor
from ._version import __version__

_logger = logging.getLogger("foreshock")

# The default buckets are meant for milliseconds.
_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0]


def log_decision(decision: Decision) -> None:
    if decision.next_step is NextStep.ALERT:
        _log(logging.ERROR, decision, decision.detail)
    elif "BUDGET_EXHAUSTED" in decision.reason_codes:
        _log(logging.ERROR, decision, "The screening budget is spent: raise it, or wait.")
    elif decision.next_step is NextStep.REVIEW or decision.cause not in (None, Cause.BACKING_OFF):
        _log(logging.WARNING, decision, decision.detail)


def log_backoff(decision: Decision) -> None:
    _log(logging.WARNING, decision, "Backing off: for now, calls will HOLD without being sent.")


def log_blind_spot(deposit: Deposit, decision: Decision) -> None:
    _log(logging.WARNING, decision, "Coverage was degraded: record the blind spot.")


def log_callback_error(
    deposit: Deposit, decision: Decision, error: Exception, redact: Redactor
) -> None:
    # Not exc_info: a database error quotes its parameters, and those are the deposit's.
    digits = [part.strip("0") for part in f"{deposit.amount or 0:f}".split(".")]
    conceal = Redactor(deposit.from_address, deposit.to_address, *digits)
    summary = conceal(redact("".join(traceback.format_exception_only(error)).strip()))
    stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    _log(logging.ERROR, decision, f"on_coverage_degraded raised {summary!r}\n{stack}")


def _log(level: int, decision: Decision, message: str) -> None:
    fields = {
        "deposit_ref": decision.deposit_ref,
        "round": decision.round,
        "verdict": decision.verdict.value,
        "cause": decision.cause and decision.cause.value,
        "next_step": decision.next_step.value,
        "reason_codes": decision.reason_codes,
        "retry_after": decision.retry_after,
        "status_code": decision.status_code,
        "request_id": decision.request_id,
    }
    with suppress(Exception):
        _logger.log(
            level, "%s for %r. %s", fields["verdict"], decision.deposit_ref, message, extra=fields
        )


class Tracing:
    """A span and a duration for each call, where the OpenTelemetry API is installed."""

    def __init__(self) -> None:
        self._tracer: Any = None
        with suppress(Exception):
            from opentelemetry import context, metrics, trace

            self._context, self._trace = context, trace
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
            if decision.cause is not Cause.UNRECOGNIZED:  # There a verdict did arrive.
                labels["error.type"] = decision.cause.value
                span.set_status(self._trace.StatusCode.ERROR)
        span.set_attributes(labels)
        span.set_attribute("foreshock.deposit_ref", decision.deposit_ref)
        span.set_attribute("foreshock.round", decision.round)
        self._duration.record(decision.elapsed, labels)
