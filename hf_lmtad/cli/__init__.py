"""The `lmtad` command. Only the chosen command's libraries are imported, so that help is instant."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from hf_lmtad.cli.arguments import build_parser
from hf_lmtad.cli.mistakes import require_inputs
from hf_lmtad.errors import InputError
lazy from hf_lmtad.cli import commands


def program() -> None:
    """`main` as a process of its own. Python takes over a second to free torch's objects, and need not."""
    has_succeeded = False

    @atexit.register  # before the libraries load, so that it runs after all of their own clean-ups
    def leave() -> None:
        if has_succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    main()
    has_succeeded = True


def main(argv: Sequence[str] | None = None) -> None:
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # full collections, while torch loads, cost a tenth of the start
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the console's code page
    arguments = vars(build_parser().parse_args(argv))
    is_first_process = os.environ.get("RANK", "0") == "0"
    logger = logging.getLogger("hf_lmtad")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if is_first_process and not arguments.pop("quiet") else logging.WARNING)
    arguments.pop("quiet", None)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        require_inputs(arguments)
        getattr(commands, arguments.pop("command"))(**arguments)
        sys.stdout.flush()  # here, where a failure still gets its one line
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
