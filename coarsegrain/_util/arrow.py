"""Arrow, loaded so that it reserves little address space. Import it from here, and only when it is needed."""

import os

# Its allocator reads this once, as it loads, and would otherwise reserve a gigabyte that `ulimit -v` counts.
_RESERVE = "MIMALLOC_ARENA_RESERVE"
_is_users = _RESERVE in os.environ
os.environ.setdefault(_RESERVE, "128MiB")
try:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv
finally:
    if not _is_users:
        del os.environ[_RESERVE]

__all__ = ["csv", "pa", "pc"]
