"""The `ebshrink` command. Each subcommand loads its libraries only when it runs, so help is quick."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ebshrink.cli.arguments import build_parser
from ebshrink.cli.terminal import for_command, say
from ebshrink.core.request.errors import EbshrinkError, InputError

BAD_INPUT = 1
FILE_ERROR = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


def command() -> NoReturn:
    """The program, which ends without Python's shutdown. `main` has flushed and closed all that it wrote.

    Arrow's threads may let go of a Python buffer after a read has returned. If Python is shutting down by
    then, it ends such a thread inside a C++ destructor, and the process aborts.
    """
    # A writer that met a full disk complains again, with a traceback, when it is collected.
    sys.unraisablehook = lambda _: None
    os._exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        if arguments.command == "serve":
            from ebshrink.api.server import serve

            serve(host=arguments.host, port=arguments.port, workers=arguments.workers)
        else:
            # Collecting among the libraries' objects while they load only costs time.
            gc.disable()
            run = import_module(f"ebshrink.cli.{arguments.command}").run
            gc.freeze()
            gc.enable()
            run(arguments)
    except EbshrinkError as error:
        words = for_command(error.cause, error.remedies) if isinstance(error, InputError) else str(error)
        say(f"ebshrink: error: {words}")
        return BAD_INPUT
    except BrokenPipeError:
        return PIPE_CLOSED
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"ebshrink: error: {where}{error.strerror or error}")
        return FILE_ERROR
    except MemoryError:
        say("ebshrink: error: out of memory. With -o FOLDER/, a table of any size is read a part at a time")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit as stop:  # from a signal, or from a server that could not start
        return int(stop.code or 0)
    return 0
