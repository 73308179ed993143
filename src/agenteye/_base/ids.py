"""Random ids, from a generator of our own: the host's `random` is neither read nor advanced."""

from random import Random

from agenteye._base.fork import in_child, notice_fork, same_process

_random = Random()
_bits = _random.getrandbits
in_child(_random.seed)


def new_span_id() -> str:
    if not same_process[0]:
        notice_fork()
    return _bits(64).to_bytes(8).hex()


def new_trace_id() -> str:
    if not same_process[0]:
        notice_fork()
    return _bits(128).to_bytes(16).hex()
