import numpy as np
import pytest

CONFIG = """
[model]
input = [1, 6, 6]
layers = [
  { name = "conv", type = "conv", out_channels = 4, kernel_size = 3 },
  { type = "relu" },
  { type = "flatten" },
  { name = "fc", type = "linear", out_features = 3 },
]
[data]
path = "stripes.npz"
classes = ["top", "middle", "bottom"]
[train]
epochs = 5
batch_size = 16
[optimizer]
type = "adam"
lr = 0.02
"""


@pytest.fixture
def stripes(tmp_path, monkeypatch):
    """Works in a folder with stripes.toml and its data: images whose class is the third that is bright."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    y = np.arange(60) % 3
    x = np.random.default_rng(0).integers(0, 50, (60, 1, 6, 6), np.uint8)
    x[np.broadcast_to((np.arange(6) // 2 == y[:, None])[:, None, :, None], x.shape)] += 200
    np.savez("stripes.npz", x=x, y=y)
    (tmp_path / "stripes.toml").write_text(CONFIG)
    return x, y
