"""One input gives one prediction, and one model one score, whichever way they come in."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tarn
from PIL import Image

VECTOR = "{{type = 'flatten'}}, {{type = 'linear', out_features = {}}}"
MAP = "{{type = 'conv', out_channels = {}, kernel_size = 1}}"
JOBS = {
    "classify": ("targets = 'classes.csv'", VECTOR.format(3)),
    "regress": ("targets = 'numbers.csv'", VECTOR.format(1)),
    "multilabel": ("targets = 'tags.csv'", VECTOR.format(3)),
    "segment": ("targets = 'masks'", MAP.format(2)),
    "restore": ("noise = 10", MAP.format(1)),
    "detect": ("targets = 'boxes'", MAP.format(5)),
    "anomaly": ("seed = 0", "{type = 'memory_bank', size = 2048}"),
    "instances": ("targets = 'masks'", MAP.format(3)),
    "keypoints": ("targets = 'points.csv'", MAP.format(1)),
    "raw": ("targets = 'numbers.csv', regression = true", VECTOR.format(1)),
}


def program(*words):
    done = subprocess.run([sys.executable, "-m", "tarn", *words, "--json"], check=True, capture_output=True)
    return json.loads(done.stdout)


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frames = np.random.default_rng(7).integers(50, 200, (7, 16, 16), np.uint8)
    for folder in ("images", "masks", "boxes"):
        (tmp_path / folder).mkdir()
    for i, frame in enumerate(frames[:6]):
        Image.fromarray(frame).save(f"images/a{i}.png")
        Image.fromarray(np.uint8(np.indices((16, 16))[0] > 4 + i)).save(f"masks/a{i}.png")
        (tmp_path / f"boxes/a{i}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    for name, labels in {"classes": "abcabc", "numbers": np.arange(6) + 0.5, "tags": ["a|c", "b|c"] * 3}.items():
        (tmp_path / f"{name}.csv").write_text("file,label\n" + "".join(f"a{i}.png,{x}\n" for i, x in enumerate(labels)))
    rows = "".join(f"a{i}.png,{i},7.5\n" for i in range(6))
    (tmp_path / "points.csv").write_text("bodyparts,tip,tip\ncoords,x,y\n" + rows)
    return frames


def write_job(task, folder):
    targets, end = JOBS[task]
    first = "{type = 'conv', out_channels = 4, kernel_size = 3, padding = 1}"
    (folder / "job.toml").write_text(
        f"task = '{task}'\ndata = {{path = 'images', {targets}, validation = 0.4}}\n"
        f"model = {{input = [1, 16, 16], layers = [{first}, {end}]}}"
    )


@pytest.mark.parametrize("task", JOBS)
def test_a_file_an_array_and_a_frame_get_the_programs_prediction(task, frames, tmp_path):
    write_job(task, tmp_path)
    model = tarn.train("job.toml", {"train.epochs": 2}, out="run", verbose=False)
    assert model.evaluate() == program("eval", "run")

    frame = frames[6]
    Image.fromarray(frame).save("new.png")
    gives_image = task in ("segment", "restore", "instances")
    (wanted,) = program("predict", "run", "new.png", *(["--out", "found"] if gives_image else []))
    for found in (*model.predict("new.png"), *model.predict(frame[None, None]), model.predict_image(frame)):
        if gives_image:
            image = found.pop("image")
            image = np.clip(image, 0, 1) * 255 if image.dtype.kind == "f" else image
            assert np.abs(image - np.asarray(Image.open("found/new.png"), float)).max() < 0.501
        elif task == "anomaly":
            assert found.pop("image").shape == frame.shape
        assert found.keys() - {"file"} == wanted.keys() - {"file", "out"}
        assert all(found[key] == wanted[key] for key in found.keys() - {"file"})


@pytest.mark.parametrize("task", ["anomaly", "instances", "keypoints"])
def test_defects_objects_and_points_train_on_from_arrays(task, frames, tmp_path):
    write_job(task, tmp_path)
    model = tarn.train("job.toml", out="run", verbose=False)
    x = frames[6:, None]
    y = {"anomaly": [0], "instances": np.indices((1, 16, 16))[1] // 8 + 1, "keypoints": [[3.0, 9.0]]}[task]
    before = model.evaluate(x, y)["loss"]
    model.fit(x, y, epochs=5, verbose=False)
    assert model.evaluate(x, y)["loss"] < before


def test_good_files_are_added_without_targets(frames, tmp_path):
    write_job("anomaly", tmp_path)
    model = tarn.train("job.toml", out="run", verbose=False)
    Image.fromarray(np.tile(np.uint8([0, 255]), (20, 16))).save("new.png")
    (before,) = model.predict("new.png")
    model.fit(["new.png"], verbose=False)
    assert model.predict("new.png")[0]["score"] < before["score"] / 2
    with pytest.raises(tarn.Error, match="takes x and y"):
        model.fit(frames)


def test_arrays_score_as_their_files_do_and_export_as_the_program_does(frames, tmp_path):
    write_job("classify", tmp_path)
    model = tarn.train("job.toml", out="run", verbose=False)
    from_files = model.evaluate({"data.test_path": "images", "data.test_targets": "classes.csv"})
    assert model.evaluate(frames[:6, None], np.arange(6) % 3) == from_files
    with pytest.raises(tarn.Error, match="takes x and y"):
        model.evaluate(frames)

    model.export("python.onnx", normalize=True)
    subprocess.run([sys.executable, "-m", "tarn", "export", "run", "--onnx", "program.onnx", "--normalize"], check=True)
    assert (tmp_path / "python.onnx").read_bytes() == (tmp_path / "program.onnx").read_bytes()
    with pytest.raises(tarn.Error, match="no ONNX file"):
        model.export("job.toml")
