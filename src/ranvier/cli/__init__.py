"""The `ranvier` command: options in, text out."""

import os
import sys

_INTERRUPTED = 130


def main() -> None:
    try:
        from ranvier.cli.commands import run

        run()
    except KeyboardInterrupt:
        pass
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            raise
    print("interrupted", file=sys.stderr, flush=True)
    os._exit(_INTERRUPTED)  # A normal exit would wait for a compiler that is still at work.
