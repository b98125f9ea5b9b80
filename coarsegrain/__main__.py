"""The `coarsegrain` process."""

import gc
import os


def start() -> None:
    # The libraries make hundreds of thousands of lasting objects; sweeping them costs a fifth of a short run.
    gc.set_threshold(200_000)
    # BLAS only ever runs on one thread here, and would reserve 80 MB for each core as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from coarsegrain.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
