"""The `coarsegrain` process."""

import gc


def start() -> None:
    # The libraries make hundreds of thousands of lasting objects; sweeping them costs a fifth of a short run.
    gc.set_threshold(200_000)
    from coarsegrain.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
