"""The `tarn` command."""

import signal
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from tarn import _core
from tarn._recipes import fetch_model, fetch_pretrained, find_config, merged


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = [str(find_config(word)) if word.startswith("configs/") else word for word in sys.argv[1:]]
    if words[:1] == ["train"]:
        settings = dict(word.partition("=")[::2] for flag, word in pairwise(words) if flag == "--set")
        chosen = {key: value.strip("'\"") for key, value in settings.items() if key == "model.pretrained"}
        configs = [word for word in words if word.endswith(".toml")]
        with suppress(_core.Error, ValueError):  # the command reports a bad configuration
            fetch_pretrained(configs, merged(configs, chosen))
    elif len(words) > 1:
        fetch_model(words[1], [Path()])
    return _core.run_program(words)


if __name__ == "__main__":
    sys.exit(main())
