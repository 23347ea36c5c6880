"""Handling of SIGTERM, which job schedulers send at a time limit, cancellation or preemption."""

import signal


class TerminationRequest(BaseException):
    """Raised in the main thread on SIGTERM, as `KeyboardInterrupt` is on SIGINT."""


def install_sigterm_handler() -> None:
    signal.signal(signal.SIGTERM, _raise_termination_request)


def _raise_termination_request(*_: object) -> None:
    # A second signal must not interrupt the cleanup.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise TerminationRequest
