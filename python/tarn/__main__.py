"""The `tarn` command."""

import signal
import sys

from tarn import _core
from tarn._training import find_config


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.run_program([find_config(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
