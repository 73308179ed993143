"""Tell the host's own exceptions from the failures that we contain."""

import signal


def raise_if_interruption(error: BaseException) -> None:
    """Raise the error again if a signal handler raised it. That is how jobs are timed out."""
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    traceback = error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_code in codes:
            raise error
        traceback = traceback.tb_next
