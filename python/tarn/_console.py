"""Where progress is shown."""

import sys
from collections.abc import Callable


def console(verbose: bool) -> tuple[Callable[[str], None] | None, bool]:
    """What takes the text, and whether a carriage return redraws a line there, as in a terminal or a notebook."""
    if not verbose or sys.stderr is None:
        return None, False
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr  # a notebook shows standard error in red
    return lambda text: print(text, end="", file=stream, flush=True), in_notebook or stream.isatty()
