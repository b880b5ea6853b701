"""Exported files give in ONNX Runtime what the model gives in Tarn."""

import tomllib
import wave
from pathlib import Path

import numpy as np
import pytest
import tarn
from tarn import _core

onnxruntime = pytest.importorskip("onnxruntime")

LAYER_CASES = tomllib.loads((Path(__file__).parents[2] / "tests/onnx/layer_cases.toml").read_text())["cases"]
REGRESSION = """
task = "regress"
data = { path = "rows.npz", mean = 0, std = 1 }
optimizer = { type = "adam", lr = 0.02 }
"""


@pytest.fixture(autouse=True)
def random(stripes):
    """Also works in the folder of `stripes`."""
    return np.random.default_rng(1)


def check_export(config, settings, random):
    """Trains a little, so that no weight or statistic has its first value."""
    brief = {"train.minutes": 0, "train.max_steps": 3, "train.batch_size": 2, "data.validation": 0}
    model = tarn.train(config, brief | settings, out="run", verbose=False)
    assert _core.run_program(["export", "run", "--onnx", "model.onnx", "--normalize"]) == 0
    session = onnxruntime.InferenceSession("model.onnx")
    for batch in (1, 3):
        # None is near zero, where rounding decides a comparison such as x > tanh(x).
        shape = (batch, *model.input_shape)
        x = (random.uniform(0.05, 1, shape) * random.choice([-1, 1], shape)).astype(np.float32)
        expected = model(x)
        got = session.run(["output"], {"input": x})[0]
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), equal_nan=False)


@pytest.mark.parametrize("case", LAYER_CASES, ids=lambda case: "-".join(layer["type"] for layer in case["layers"]))
def test_each_layer(case, random):
    np.savez("rows.npz", x=random.normal(size=(6, *case["input"])).astype("f4"), y=random.normal(size=(6, 16)))
    Path("case.toml").write_text(REGRESSION)
    layers = [*case["layers"], {"type": "flatten"}, {"type": "linear", "out_features": 16}]
    check_export("case.toml", {"model.input": case["input"], "model.layers": layers}, random)


def test_a_classifier(random):
    check_export("stripes.toml", {}, random)


@pytest.mark.parametrize("recipe", ["segment", "segnet", "restore", "instances"])
def test_the_recipes_for_pixels(recipe, random):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for index, image in enumerate(random.random((4, 1, 32, 32), np.float32)):
        np.save(f"images/{index}.npy", image)
        np.save(f"masks/{index}.npy", (image > 0.5).astype(np.uint8))
    targets = {"data.noise": 25} if recipe == "restore" else {"data.targets": "masks"}
    check_export(f"configs/tasks/{recipe}.toml", {"data.path": "images", "model.input": [1, 32, 32]} | targets, random)


def test_the_recipe_for_boxes(random):
    image = pytest.importorskip("PIL.Image")
    for folder in ("images", "labels"):
        Path(folder).mkdir()
    for index, pixels in enumerate(random.integers(0, 256, (4, 64, 64, 3), np.uint8)):
        image.fromarray(pixels).save(f"images/{index}.png")
        Path(f"labels/{index}.txt").write_text(f"{index % 2} 0.5 0.5 0.25 0.5\n")
    settings = {"data.path": "images", "data.targets": "labels", "data.classes": ["a", "b"], "data.side": 64}
    check_export("configs/tasks/detect.toml", settings, random)


def test_the_recipe_for_sound(random):
    for index, samples in enumerate(random.integers(-9000, 9000, (4, 4000), np.int16)):
        Path("sounds", str(index % 2)).mkdir(parents=True, exist_ok=True)
        with wave.open(f"sounds/{index % 2}/{index}.wav", "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
    check_export("configs/tasks/audio.toml", {"data.path": "sounds"}, random)
