"""From a folder to a model, and to a graph that gives what the model predicts."""

import numpy as np
import pytest
import tarn
from PIL import Image

onnxruntime = pytest.importorskip("onnxruntime")

BRIEF = {"train.minutes": 0, "train.epochs": 12, "train.batch_size": 2, "train.ema": 0, "data.side": 64}


def write_squares(folder, label_of):
    """Grey pictures of several sizes with a bright square, and a YOLO file for each."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(12):
        height, width = random.integers(40, 130, 2)
        top, left = random.integers(2, 24, 2)
        pixels = random.integers(0, 60, (height, width), np.uint8)
        pixels[top : top + 14, left : left + 14] += 150 + 40 * (number % 2)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        box = f"{(left + 7) / width} {(top + 7) / height} {14 / width} {14 / height}"
        (folder / f"{number}.txt").write_text(label_of(number, box, left / width, top / height))


def decoded(model, folder):
    model.export("model.onnx", decode=True)
    session = onnxruntime.InferenceSession("model.onnx")
    for prediction in model.predict(folder):
        pixels = np.asarray(Image.open(prediction["file"]), np.float32)[None, None] / 255
        yield prediction, session.run(None, {"image": pixels})


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_boxes_from_a_folder_and_from_onnx(stripes, tmp_path, interpolation):
    write_squares(tmp_path / "squares", lambda number, box, x, y: f"{number % 2} {box}")
    look = tarn.look("squares")
    assert look.problems == [] and look.page.exists() and "the task is detect" in look.notes[1]
    tarn.train("squares", BRIEF | {"data.interpolation": interpolation}, out="run", verbose=False)
    model = tarn.load("run", predict={"min_score": 0.03})
    assert model.evaluate("squares", out="test.html")["decision"]["threshold"] == 0.03
    assert "Worst cases" in (tmp_path / "test.html").read_text()
    found = 0
    for prediction, (boxes, scores, labels) in decoded(model, "squares"):
        assert len(boxes) == len(prediction["boxes"]) and np.all(np.diff(scores) <= 0)
        for box in prediction["boxes"]:
            nearest = (np.abs(boxes - box["box"]).max(1) + 100 * (labels != box["label"])).argmin()
            np.testing.assert_allclose(boxes[nearest], box["box"], atol=0.2)
            assert scores[nearest] == pytest.approx(box["score"], abs=3e-3)
            found += 1
    assert found >= 12


def test_points_from_a_folder_and_from_onnx(stripes, tmp_path):
    write_squares(tmp_path / "corners", lambda number, box, x, y: f"0 {box} {x} {y} 2")
    model = tarn.train("corners", BRIEF, verbose=False)
    for prediction, (points,) in decoded(model, "corners"):
        expected = [[point["x"], point["y"], point["score"]] for point in prediction["keypoints"]]
        np.testing.assert_allclose(points, expected, atol=0.05)


def test_recipes_and_other_tasks(stripes):
    assert {"photos", "signals"} <= tarn.recipes().keys()
    with pytest.raises(tarn.Error, match="only boxes and points"):
        tarn.train("stripes.toml", verbose=False).export("model.onnx", decode=True)
