"""Refuse a step before it allocates more than the process can have."""

from pathlib import Path

import psutil

from coarsegrain._util.errors import InputError

_ALWAYS_GRANTED = 32 << 20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Bytes left under the tightest of free memory, the address-space limit and the container's limit."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        room.append(int(text) - used.rss)
    return max(min(room), 0)


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise an InputError unless `size` more bytes fit."""
    if size > _ALWAYS_GRANTED and size > (room := available_memory()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB and {room / 1e9:.1f} GB is free; {way_out}"
        )
