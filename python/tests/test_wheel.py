"""What a wheel must be before it is published."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tarn

ROOT = Path(__file__).resolve().parents[2]
FILES = [Path(file.locate()) for file in importlib.metadata.files("tarn-nn")]
BUNDLED = [file for file in FILES if file.parent.name == "tarn_nn.libs"]


def test_it_is_for_the_stable_abi():
    assert "Tag: cp311-abi3-manylinux_2_35" in importlib.metadata.distribution("tarn-nn").read_text("WHEEL")
    assert "_core.abi3.so" in [file.name for file in FILES]


def test_each_bundled_library_has_its_notice():
    notices = importlib.metadata.distribution("tarn-nn").read_text("licenses/NOTICES.txt")
    assert BUNDLED
    assert set(re.findall(r"The file (lib\S+)", notices)) == {file.name for file in BUNDLED}
    for part in ("eigen3", "highway", "nanobind", "Mozilla Public License", "GNU LESSER GENERAL PUBLIC LICENSE"):
        assert part in notices
    assert not [file for file in BUNDLED if re.match("lib(jbig|mp3lame|gomp|crypto)", file.name)]


@pytest.mark.parametrize("library", ["libjbig.so.0", "libfmt-01234567.so.0"])
def test_a_library_without_a_notice_stops_a_release(tmp_path, library):
    """The first is under the GPL, and the second is of unknown origin."""
    (tmp_path / "build.ninja").touch()
    (tmp_path / "module.so").symlink_to(next(Path("/usr/lib").glob("*/libtiff.so")))
    command = [sys.executable, ROOT / "scripts/notices.py", tmp_path, "--bundled", library, "--out", tmp_path / "out"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1 and re.search("No notice for jbigkit|libfmt.*has no notice", ended.stderr)
    assert not (tmp_path / "out").exists()


def test_mp3_is_read_without_the_encoder(stripes):
    writer = """import ctypes, math, sys
library = ctypes.CDLL("libsndfile.so.1")
library.sf_open.restype = ctypes.c_void_p
for path, pitch in zip(sys.argv[1::2], sys.argv[2::2]):
    info = (ctypes.c_int32 * 8)(0, 0, 16000, 1, 0x230082)  # the rate, the channels and MPEG layer III
    file = ctypes.c_void_p(library.sf_open(path.encode(), 0x20, info))
    library.sf_set_string(file, 0x10, b"Blues")
    samples = (ctypes.c_float * 8000)(*(math.sin(float(pitch) * i) / 2 for i in range(8000)))
    library.sf_write_float(file, samples, ctypes.c_int64(8000))
    library.sf_close(file)
"""
    takes = {
        f"{name}/{take}.mp3": pitch + take / 100 for name, pitch in (("low", 0.2), ("high", 1)) for take in range(6)
    }
    for name in ("low", "high"):
        Path("tones", name).mkdir(parents=True)
    words = [word for file, pitch in takes.items() for word in (f"tones/{file}", str(pitch))]
    subprocess.run([sys.executable, "-c", writer, *words], check=True)
    settings = {"data.path": "tones", "train.minutes": 0, "train.epochs": 40, "data.validation": 0}
    model = tarn.train("audio", settings, verbose=False)
    assert [model.predict(f"tones/{name}/0.mp3")[0]["class"] for name in ("low", "high")] == ["low", "high"]


@pytest.mark.parametrize("imports", ["tarn, torch", "torch, tarn"])
def test_it_trains_beside_pytorch(stripes, imports):
    code = f"""import {imports}
x, y = torch.eye(4), torch.arange(4)
net = tarn.accelerate(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(net.parameters(), lr=1)
for _ in range(50):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(net(x), y).backward()
    optimizer.step()
assert net(x).argmax(1).equal(y)
import numpy
data = numpy.load("stripes.npz")
assert (tarn.train("stripes.toml", verbose=False)(data["x"]).argmax(1) == data["y"]).all()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode == 0 and "FallbackWarning" not in ended.stderr, ended.stderr
