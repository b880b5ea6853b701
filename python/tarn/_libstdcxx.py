"""Loads the C++ library of a conda environment, on import.

A process has only the libstdc++ that is loaded first. Tarn's module would bring the system's, which is often too old
for the packages of the environment that are imported later.
"""

import ctypes
import re
import sys
from pathlib import Path


def versions_in(library: Path) -> set[bytes]:
    """The versions of libstdc++'s symbols that a library has or needs."""
    return set(re.findall(rb"GLIBCXX_3\.4\.\d+", library.read_bytes()))


def load_if_new_enough(library: Path) -> None:
    if not library.is_file():
        return
    package = Path(__file__).parent
    own = [*package.glob("_core*.so"), *package.parent.glob("tarn_nn.libs/*")]
    if set().union(*map(versions_in, own)) <= versions_in(library):
        ctypes.CDLL(str(library))


load_if_new_enough(Path(sys.base_prefix, "lib/libstdc++.so.6"))
