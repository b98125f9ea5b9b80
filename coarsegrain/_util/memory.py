"""Refuse a step before it allocates more than the process can have."""

import psutil

from coarsegrain._util.errors import InputError

_ALWAYS_GRANTED = 32 << 20
"""Smaller steps are not checked: reading the limits would take longer than they do."""
LEAST_ADDRESS_SPACE = 880 << 20
"""What NumPy, SciPy, LLVM and Arrow map in a small run. Without it they abort, or fail to import."""


def available_memory() -> int:
    """Bytes left under the tightest of free memory, the address-space limit and the container's limit."""
    import proclimits

    container = proclimits.get_memory_budget()
    room = psutil.virtual_memory().available, address_room(), container.available if container else None
    return max(min(each for each in room if each is not None), 0)


def address_room() -> int | None:
    """Bytes that `ulimit -v` leaves, if it is set. It counts what is reserved, used or not."""
    limit = _address_limit()
    return None if limit is None else limit - psutil.Process().memory_info().vms


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise an InputError unless `size` more bytes fit.

    The message reads "`what` needs about ... GB and ... GB is free; `way_out`".
    """
    if size > _ALWAYS_GRANTED and size > (room := available_memory()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB and {room / 1e9:.1f} GB is free; {way_out}"
        )


def require_address_space(more: int | None = None) -> None:
    """Raise an InputError unless `ulimit -v` allows a small run, or leaves `more` bytes from now on."""
    if (limit := _address_limit()) is None:
        return
    needed = LEAST_ADDRESS_SPACE if more is None else psutil.Process().memory_info().vms + more
    if limit < needed:
        raise InputError(
            f"a run needs about {needed >> 20:,} MB of memory for its libraries, and the limit on "
            f"the address space is {limit >> 20:,} MB; raise `ulimit -v`"
        )


def _address_limit() -> int | None:
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return limit if limit > 0 else None
