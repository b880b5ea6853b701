"""Writes the notices and licence texts of all that a build took from others.

That is every header that it compiled, every archive that it linked, and the shared libraries that go with it. It fails
if one of them is of unknown origin, or under a licence that a release cannot carry.
"""

import argparse
import importlib.metadata
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = ROOT / "build-libraries"

# By Debian's source package: the licence of the part that Tarn uses. Its copyright file also covers tools and tests.
LICENCES = {
    "Apache-2.0": "highway khronos-opencl-headers lerc onednn onnx",
    "BSD-3-Clause": "cli11 flac libogg libvorbis libwebp libzip libzstd nanobind openmpi opus protobuf",
    "IJG AND BSD-3-Clause AND Zlib": "libjpeg-turbo",
    "Libpng": "libpng1.6",
    "libtiff": "tiff",
    "LGPL-2.1": "libsndfile libsoxr mpg123",
    "MIT": "fmtlib libdeflate nlohmann-json3 pugixml spdlog tomlplusplus viennacl yaml-cpp",
    "MIT AND Unicode-DFS-2016": "utf8proc",
    "MPL-2.0": "eigen3",
    "public domain": "xz-utils",
    "Zlib": "libz-mingw-w64 zlib",
    "ZPL-2.1 AND MIT AND BSD-3-Clause": "mingw-w64",
    # The compilers' runtimes, whose exceptions leave a program free of their terms.
    "Apache-2.0 WITH LLVM-exception": "llvm-toolchain-22",
    "GPL-3.0 WITH GCC-exception-3.1": "gcc-mingw-w64",
}
LICENCE_OF = {name: licence for licence, names in LICENCES.items() for name in names.split()}
# A program finds these on the machine that runs it.
SYSTEM = re.compile(r"glibc|linux|libxcrypt|gcc-\d+|python3\.\d+")

INTRODUCTION = """\
Tarn is built with the work of others, whose notices and licences follow. The source of each is the Debian source
package, or for nanobind the Python package, of that name and version. Tarn's scripts/build-libraries has the options of
those that are built otherwise than in Debian. A library under the LGPL is a file of its own, which you may replace.
"""


@dataclass(frozen=True, order=True)
class Origin:
    name: str
    version: str
    notice: Path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def installed_files() -> dict[Path, Origin]:
    """Every header and library of Debian's packages, of nanobind, and of scripts/build-libraries."""
    origins = {}
    fields = "${Package} ${source:Package} ${source:Version}\n${db-fsys:Files}\n"
    for line in output_of("dpkg-query", "--show", f"--showformat={fields}").splitlines():
        if line[:1].isalnum():
            package, source, version = line.split(" ")
            origin = Origin(source, version, Path("/usr/share/doc", package, "copyright").resolve())
        elif re.search("/(include|lib)/", line):
            origins[Path(re.sub("^/lib/", "/usr/lib/", line.strip()))] = origin
    for about in LIBRARIES.glob("*/share/doc/*/version"):
        origin = Origin(about.parent.name, about.read_text().strip(), about.with_name("copyright"))
        origins |= {Path(file): origin for file in about.with_name("files").read_text().splitlines()}
    for found in importlib.metadata.distributions(name="nanobind"):
        files = [Path(file.locate()).resolve() for file in found.files or []]
        origins |= dict.fromkeys(
            files, Origin("nanobind", found.version, next(f for f in files if f.name == "LICENSE"))
        )
    return origins


def compiled_files(build: Path) -> set[Path]:
    """Headers and archives. What is Tarn's own, or made by the build, is left out."""
    objects = [
        block for block in output_of("ninja", "-C", build, "-t", "deps").split("\n\n") if not block.startswith("tests/")
    ]
    names = set(re.findall(r"(?m)^ +(/.*)", "\n".join(objects)))
    names |= set(re.findall(r"(?<= )/\S+\.a\b", (build / "build.ninja").read_text()))
    files = {Path(name).resolve() for name in names}
    return {
        file
        for file in files
        if not file.is_relative_to(ROOT) or file.is_relative_to(LIBRARIES) or "site-packages" in file.parts
    }


def original_of(library: Path, build: Path) -> Path:
    """The file that a bundled library was copied from. auditwheel adds a hash to its name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)
    loaded = [word for module in build.glob("*.so") for word in re.findall(r"=> (/\S+)", output_of("ldd", module))]
    for file in (*map(Path, loaded), *LIBRARIES.glob("windows/bin/*.dll")):
        if file.resolve().name == name:
            return file.resolve()
    raise SystemExit(f"{library}: has no notice, since the build does not use a library of that name")


def notices(origins: Iterable[Origin], bundled: dict[str, Origin]) -> str:
    by_name = {origin.name: origin for origin in sorted(origins)}
    if unknown := [name for name in by_name if name not in LICENCE_OF]:
        raise SystemExit(f"No notice for {', '.join(unknown)}. Unless it is under the GPL, add it to {__file__}")
    sections = {}
    for name, origin in by_name.items():
        files = "".join(f"\nThe file {file}" for file, own in bundled.items() if own.name == name)
        sections[f"{name} {origin.version}: {LICENCE_OF[name]}{files}"] = origin.notice.read_text()
    summary = "\n".join(sections).replace("\nThe file", "\n    The file")
    cited = {name for text in sections.values() for name in re.findall(r"common-licenses/([\w.-]*\w)", text)}
    for text in sorted({Path("/usr/share/common-licenses", name).resolve() for name in cited}):
        if text.exists():
            sections[f"The text of {text}, which the notices above cite"] = text.read_text()
    rule = "=" * 100
    return f"{INTRODUCTION}\n{summary}\n" + "".join(
        f"\n{rule}\n{top}\n{rule}\n{text}" for top, text in sections.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which Ninja has built")
    parser.add_argument("--bundled", type=Path, nargs="*", default=[], help="the shared libraries that go with it")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    known = installed_files()

    def origin_of(file: Path) -> Origin:
        if file not in known:
            raise SystemExit(f"{file}: has no notice, since no package installed it")
        return known[file]

    bundled = {library.name: origin_of(original_of(library, arguments.build)) for library in arguments.bundled}
    used = {*bundled.values(), *map(origin_of, compiled_files(arguments.build))}
    # The libraries that were built together may be inside one another.
    sets = {origin.notice.parents[1] for origin in used if origin.notice.is_relative_to(LIBRARIES)}
    used |= {origin for origin in set(known.values()) if origin.notice.parents[1] in sets}
    text = notices((origin for origin in used if not SYSTEM.fullmatch(origin.name)), bundled)
    arguments.out.parent.mkdir(exist_ok=True)
    arguments.out.write_text(text)


if __name__ == "__main__":
    main()
