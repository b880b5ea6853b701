import io
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import wave
from pathlib import Path

import numpy as np
import pytest
import tarn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def command(*words):
    return subprocess.run([Path(sys.executable).parent / "tarn", *words], capture_output=True, text=True)


def test_training_and_predicting_match_the_command(stripes):
    x, y = stripes
    model = tarn.train("stripes.toml", {"train.epochs": np.int64(4), "seed": 3}, out=Path("run"))
    assert (
        command("train", "stripes.toml", "--set", "train.epochs=4", "--set", "seed=3", "--out", "other").returncode == 0
    )
    assert Path("run/model.safetensors").read_bytes() == Path("other/model.safetensors").read_bytes()
    assert [epoch["epoch"] for epoch in model.history] == [1, 2, 3, 4]
    assert model.history[-1]["test_accuracy"] == 1
    assert (model.task, model.input_shape, model.classes) == ("classify", (1, 6, 6), ["top", "middle", "bottom"])

    np.save("new.npy", x[:5])
    from_file = tarn.load("run").predict("new.npy")
    assert from_file == json.loads(command("predict", "run", "new.npy", "--json").stdout)
    probabilities = np.array([found["probabilities"] for found in from_file])
    np.testing.assert_allclose([found["probabilities"] for found in model.predict(x[:5])], probabilities, atol=1e-5)
    scores = np.exp(model(x[:5] / 255))
    np.testing.assert_allclose(scores / scores.sum(1, keepdims=True), probabilities, atol=1e-5)
    assert model.predict_image(np.kron(x[2, 0], np.ones((3, 3), np.uint8)))["class"] == "bottom"


def test_fit_goes_on_from_the_weights_and_saves(stripes):
    x, y = stripes
    model = tarn.train("stripes.toml", verbose=False)
    before = model.state_dict()
    history = model.fit(
        x, 2 - y, epochs=60, freeze=["conv"], optimizer={"type": "adam", "lr": 0.1}, data={"validation": 0.2}
    )
    assert history[-1]["test_accuracy"] == 1
    assert (model.state_dict()["conv.weight"] == before["conv.weight"]).all()
    model.fit(x, y, verbose=False, optimizer={"lr": 1e-4})
    assert (model.state_dict()["conv.weight"] != before["conv.weight"]).any()
    model.save("tuned.safetensors")
    assert tarn.load("tuned.safetensors").predict(x[0])[0]["class"] == "bottom"


def test_any_layout_and_dlpack_give_the_same(stripes):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    x = stripes[0] / 255
    model = tarn.train("stripes.toml", verbose=False)
    for other in (np.asfortranarray(x), x.astype(">f4"), x.tolist(), Foreign(x)):
        np.testing.assert_array_equal(model(other), model(x))
    many = np.tile(x, (1000, 1, 1, 1))[:-1]
    np.testing.assert_allclose(model(many)[-59:], model(x)[:-1], atol=1e-4)


def test_fit_scores_a_validation_set_and_does_not_train_on_it(stripes):
    x, y = stripes
    plain, model = (tarn.train("stripes.toml", {"train.epochs": 1}, out=out, verbose=False) for out in "ab")
    plain.fit(x[:40], y[:40], epochs=2, verbose=False)
    history = model.fit(x[:40], y[:40], validation=(x[40:], y[40:]), epochs=2, verbose=False)
    np.testing.assert_equal(model.state_dict(), plain.state_dict())
    assert history[-1]["test_loss"] == pytest.approx(plain.evaluate(x[40:], y[40:])["loss"], rel=1e-5)
    for cause, options in (
        ("is a pair", {"validation": 0.1}),
        ("there is a validation set", {"validation": (x, y), "data": {"validation": 0.1}}),
        ("samples are .1, 6, 3", {"validation": (x[..., :3], y)}),
    ):
        with pytest.raises(tarn.Error, match=cause):
            model.fit(x, y, verbose=False, **options)


@pytest.mark.parametrize("dtype", ["u1", ">f8"])
def test_fit_reads_a_memory_map_where_it_lies(stripes, dtype):
    def peak_of_private_memory():
        """Unlike the pages of a file, the system cannot take it back."""
        while not done.wait(0.002):
            peaks.append(int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024)

    x = np.lib.format.open_memmap("x.npy", "w+", dtype, (200_000_000 // np.dtype(dtype).itemsize // 36, 1, 6, 6))
    x[:60], y = stripes[0], np.zeros(len(x), np.uint8)
    model, done, peaks = tarn.train("stripes.toml", out="run", verbose=False), threading.Event(), []
    (watcher := threading.Thread(target=peak_of_private_memory)).start()
    while not peaks:
        time.sleep(0.001)
    model.fit(x[..., ::-1], y, max_steps=20, verbose=False)
    done.set(), watcher.join()
    assert max(peaks) - peaks[0] < x.nbytes / 2


def test_a_model_pickles_with_its_history_and_its_device(stripes):
    tarn.train("stripes.toml", out="run", verbose=False)
    model = tarn.load("run", device={"threads": 1})
    model.fit(*stripes, epochs=2, verbose=False)
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.history, twin.classes, twin.predict(stripes[0])) == (
        model.history,
        model.classes,
        model.predict(stripes[0]),
    )
    for each in (twin, model):
        each.fit(*stripes, verbose=False)
    np.testing.assert_equal(twin.state_dict(), model.state_dict())


def test_errors_have_the_message_of_the_library(stripes):
    x, y = stripes
    model = tarn.train("stripes.toml", out="run", verbose=False)
    before = model(x)
    for message, call in {
        "holds another run's": lambda: tarn.train("stripes.toml", out="run"),
        "absent.*cannot read": lambda: tarn.load(os.fsdecode(b"absent\xff")),
        'Did you mean "epochs"': lambda: model.fit(x, y, epoch=3),
        "60": lambda: model.fit(x, y[1:]),
        "fc": lambda: model(x[..., 1:]),
        "expected samples of": lambda: model.predict(x[..., 1:]),
        "not numbers": lambda: model([["a"]]),
        "(?i)nan|inf": lambda: model.fit(x, y, epochs=9, loss={"type": "mse"}, optimizer={"lr": 1e9}),
        "unknown table": lambda: tarn.load("run", devise={}),
    }.items():
        with pytest.raises(tarn.Error, match=message):
            call()
    np.testing.assert_array_equal(model(x), before)
    assert command("eval", "absent").returncode == 2


def test_training_releases_the_gil_and_stops_on_ctrl_c(stripes):
    def interrupt():
        while not Path("run/metrics.jsonl").exists():
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tarn.train("stripes.toml", {"train.epochs": 5000}, out="run", verbose=False)
    epochs = len(Path("run/metrics.jsonl").read_text().splitlines())
    assert len(tarn.train("stripes.toml", {"train.epochs": epochs + 2}, out="run", resume=True).history) == epochs + 2


def test_ctrl_c_stops_the_reading_of_data_and_leaves_no_cache(stripes):
    def interrupt():
        while not any(Path("cache").rglob("*.*")):
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    Path("rows.csv").write_text(("0" + ",0.5" * 36 + "\n") * 1_000_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tarn.train("stripes.toml", {"data.path": "rows.csv"}, out="run", verbose=False)
    assert sum(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file()) == 0
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "work", ["model(x)", "model.fit(x, y, epochs=10**6)", "tarn.train('stripes.toml', {'train.epochs': 10**6})"]
)
def test_python_exits_while_a_daemon_thread_works(stripes, work):
    tarn.train("stripes.toml", out="run", verbose=False)
    code = f"""
import atexit, threading, time
atexit.register(lambda: print(model(x).shape))  # runs after Tarn's own handler
import numpy as np, tarn
model, (x, y) = tarn.load("run"), np.load("stripes.npz").values()
def serve():
    while True: {work}
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.3)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (0, "(60, 3)\n")
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize("is_new_enough", [False, True])
def test_the_cpp_library_of_the_environment_is_loaded_if_it_will_do(tmp_path, is_new_enough):
    loaded = next(word for word in Path("/proc/self/maps").read_text().split() if "/libstdc++.so" in word)
    library = tmp_path / "lib/libstdc++.so.6"
    library.parent.mkdir()
    library.write_bytes(Path(loaded).read_bytes() if is_new_enough else b"GLIBCXX_3.4.9")
    code = f"import sys; sys.base_prefix = {str(tmp_path)!r}; import tarn; print(open('/proc/self/maps').read())"
    assert (str(library) in subprocess.check_output([sys.executable, "-c", code], text=True)) == is_new_enough


def test_uint16_counts_as_in_the_files_of_the_training_data(stripes):
    x, y = stripes[0].astype(np.uint16) * 257, stripes[1]
    np.savez("counts.npz", x=x, y=y)
    model = tarn.train("stripes.toml", {"data.path": "counts.npz"}, verbose=False)
    np.testing.assert_array_equal(model(x), model(x.astype(float)))
    with pytest.raises(tarn.Error, match="uint16"):
        tarn.train("stripes.toml", verbose=False)(x)

    x = np.kron(x[:4], np.ones((4, 4), np.uint16))
    for folder in ("images", "clean"):
        Path(folder).mkdir()
        for number, image in enumerate(x):
            np.save(f"{folder}/{number}.npy", image)
    settings = {"data.path": "images", "data.targets": "clean", "train.max_steps": 1, "model.input": [1, 24, 24]}
    tarn.train("configs/tasks/restore.toml", settings, out="run", verbose=False)
    model = tarn.load("run")
    np.testing.assert_allclose(model(x.astype(">u2")), model(x / 65535), atol=1e-6)
    np.testing.assert_array_equal(model.predict(x[0])[0]["image"], model.predict(x[0] / 65535)[0]["image"])
    losses = [tarn.load("run").fit(form, form, verbose=False)[0]["train_loss"] for form in (x, x / 65535)]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("in_notebook", [False, True])
def test_progress_is_lines_in_a_log_and_a_bar_in_a_notebook(stripes, monkeypatch, in_notebook):
    model = tarn.train("stripes.toml", verbose=False)
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream" if in_notebook else "log"})()
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    model.fit(np.tile(stripes[0], (2000, 1, 1, 1)), np.tile(stripes[1], 2000), batch_size=1)
    assert "epoch 1/1: train loss" in stream.getvalue()
    assert ("\repoch 1/1 [" in stream.getvalue()) == in_notebook


def test_the_recipes_come_with_the_package(stripes):
    time_axis = np.arange(2400) / 8000
    for name, hertz in (("low", 300), ("high", 2000)):
        Path("tones", name).mkdir(parents=True)
        for take in range(3):
            with wave.open(f"tones/{name}/{take}.wav", "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes((9000 * np.sin(2 * np.pi * (hertz + take) * time_axis)).astype("<i2").tobytes())
    model = tarn.train("configs/tasks/audio.toml", {"data.path": "tones", "train.max_steps": 60}, verbose=False)
    assert model.predict_sound(0.3 * np.sin(2 * np.pi * 2000 * time_axis), 8000)["class"] == "high"

    for folder, array in (("images", stripes[0][0] / np.float32(255)), ("masks", (stripes[0][0] > 99).astype("u1"))):
        Path(folder).mkdir()
        np.save(f"{folder}/a.npy", array)
    settings = {"data.path": "images", "data.targets": "masks", "train.max_steps": 1, "model.input": [1, 16, 16]}
    model = tarn.train("configs/tasks/segment.toml", settings, verbose=False)
    assert model.predict_image(np.zeros((9, 21), np.uint8))["image"].shape == (9, 21)
    assert np.load(model.predict("images", out="found")[0]["out"]).size == 36
    assert "conv" in command("inspect", "configs/zoo/lenet5.toml").stdout
