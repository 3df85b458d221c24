"""The `ranvier` command: options in, text out."""

import gc
import os
import sys

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    # Imports make a million objects and no garbage. Searching those, then and at the exit, would
    # take a third of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from ranvier.cli.commands import run

        run()
    except KeyboardInterrupt:
        pass
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            raise
    finally:
        if "torch" not in sys.modules:  # Its Triton reports whatever is not collected as a leak.
            gc.freeze()
    print("interrupted", file=sys.stderr, flush=True)
    os._exit(_INTERRUPTED)  # A normal exit would wait for a compiler that is still at work.
