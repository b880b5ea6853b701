"""Features without training, and the search among them."""

import subprocess
import sys

import numpy as np
import pytest
import tarn
from PIL import Image


def test_files_and_arrays_give_the_programs_features(stripes, tmp_path):
    x, _ = stripes
    model = tarn.train("stripes.toml", out="run", verbose=False)
    (tmp_path / "images").mkdir()
    for i in range(4):
        Image.fromarray(x[i, 0]).save(f"images/{i}.png")
    found = model.features("images")
    assert found.places == [f"images/{i}.png" for i in range(4)]
    printed = subprocess.check_output([sys.executable, "-m", "tarn", "features", "run", "images"], text=True)
    rows = np.float32([line.split("\t")[1:] for line in printed.splitlines()])
    np.testing.assert_allclose(found.values, rows, rtol=1e-5)
    np.testing.assert_allclose(model.features(x[:4]).values, found.values, atol=1e-6)
    maps = model.features(x[:4], "conv")
    np.testing.assert_allclose(maps.values.clip(0).reshape(4, 64), found.values, atol=1e-6)
    with pytest.raises(tarn.Error, match="cannot be compared"):
        model.nearest(maps, found)


def test_the_nearest_samples_are_of_the_same_class(stripes):
    x, y = stripes
    model = tarn.train("stripes.toml", out="run", verbose=False)
    indices, cosines = model.nearest(model.features(x[:6]), model.features(x), count=4)
    assert (indices[:, 0] == np.arange(6)).all()
    assert (y[indices] == y[:6, None]).all()
    np.testing.assert_allclose(cosines[:, 0], 1, atol=1e-5)
