"""Times PyTorch's own loops with and without tarn.accelerate: a step beside `tarn bench`, and two trainers.

Run it through bench/accelerate, on an otherwise idle machine. It prints Markdown tables.
"""

import argparse
import json
import logging
import os
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tarn
import torch
from cpu_zoo import ROOT, THREADS, alternate, python_timer, tarn_timer
from torch_model import load_config, make_step

Wrap = Callable[[Any], Any]
# The loss of each step, and the time at its end.
Log = list[tuple[float, float]]
STEPS, BATCH = 24, 8


def compare_steps(models: list[Path]) -> None:
    print("\n| ms per step | `tarn bench` | Accelerated | PyTorch | Over `tarn bench` | Speed over PyTorch |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for model in models:
        config = load_config(model)
        steps = {"fast": make_step(config, "cpu", False, tarn.accelerate)}
        steps |= {str(last): make_step(config, "cpu", last) for last in (False, True)}
        own, fast, *layouts = alternate(
            {"own": tarn_timer(model)} | {k: python_timer(v) for k, v in steps.items()}
        ).values()
        plain = min(layouts)
        print(f"| {model.stem} | {own:.3g} | {fast:.3g} | {plain:.3g} | {fast / own:.2f} | {plain / fast:.1f} |")


def write_boxes(folder: Path) -> None:
    """Noisy images with a bright box each, whose colour is its class."""
    from PIL import Image

    random = np.random.default_rng(0)
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for number in range(STEPS * BATCH):
        pixels, corner, size = random.integers(0, 100, (320, 320, 3), np.uint8), *random.integers(40, 150, (2, 2))
        pixels[corner[1] :, corner[0] :][: size[1], : size[0], number % 3] += 150
        Image.fromarray(pixels).save(folder / "images" / f"{number}.png")
        print(number % 3, *(corner + size / 2) / 320, *size / 320, file=(folder / "labels" / f"{number}.txt").open("w"))
    names = {"path": str(folder), "train": "images", "val": "images", "names": ["red", "green", "blue"]}
    (folder / "data.yaml").write_text(json.dumps(names))


def with_lightning(wrap: Wrap, folder: Path) -> Log:
    import lightning
    import torchvision

    log: Log = []

    class Classifier(lightning.LightningModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.net = wrap(torchvision.models.resnet18(num_classes=3))

        def training_step(self, batch: Any) -> Any:
            loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1], label_smoothing=0.1)
            log.append((loss.item(), time.perf_counter()))
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), 0.002, momentum=0.9)

    lightning.seed_everything(0)
    classes = torch.arange(STEPS * BATCH) % 3
    images = torch.randn(len(classes), 3, 224, 224) + torch.eye(3)[classes, :, None, None] / 4
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, classes), BATCH, shuffle=True)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, gradient_clip_val=1, default_root_dir=folder, **quiet)
    trainer.fit(Classifier(), loader)
    return log


def with_ultralytics(wrap: Wrap, folder: Path) -> Log:
    from ultralytics import YOLO

    log: Log = []
    yolo = YOLO("yolov8n.yaml")
    yolo.add_callback("on_train_start", lambda trainer: setattr(trainer, "model", wrap(trainer.model)))
    yolo.add_callback("on_train_start", lambda _: torch.set_num_threads(THREADS))  # it would leave a core idle
    yolo.add_callback("on_train_batch_end", lambda trainer: log.append((trainer.loss.item(), time.perf_counter())))
    options = {"epochs": 1, "imgsz": 320, "batch": BATCH, "nbs": BATCH, "warmup_epochs": 0}  # so that it learns at once
    yolo.train(data=folder / "data.yaml", project=folder, device="cpu", plots=False, **options)
    return log


def strays(log: Log, plain: Log) -> str:
    """The median and the largest difference in the losses."""
    shares = [abs(own[0] / theirs[0] - 1) for own, theirs in zip(log, plain, strict=True)]
    return f"{statistics.median(shares):.3%}, {max(shares):.2%}"


def compare_trainers() -> None:
    """PyTorch's other layout shows how far rounding alone moves the losses."""
    print("\n| ms per step | Accelerated | PyTorch | Speed | Loss | It strays by | PyTorch's other layout does by |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    wraps: list[Wrap] = [tarn.accelerate, lambda net: net, lambda net: net.to(memory_format=torch.channels_last)]
    logging.disable(logging.INFO)
    os.environ |= {"YOLO_VERBOSE": "false", "YOLO_OFFLINE": "true"}
    with TemporaryDirectory() as folder:
        write_boxes(Path(folder))
        for name, train in (("Lightning, resnet18", with_lightning), ("Ultralytics, yolov8n", with_ultralytics)):
            own, plain, other = logs = [train(wrap, Path(folder)) for wrap in wraps]
            fast, *layouts = (1e3 * statistics.median(b[1] - a[1] for a, b in pairwise(log)) for log in logs)
            speed = f"{fast:.3g} | {min(layouts):.3g} | {min(layouts) / fast:.1f}"
            losses = f"{plain[0][0]:.3g} to {plain[-1][0]:.3g} | {strays(own, plain)} | {strays(other, plain)}"
            print(f"| {name} | {speed} | {losses} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="configurations; by default three, and the trainers")
    models = parser.parse_args().models
    torch.set_num_threads(THREADS)
    print(f"PyTorch {torch.__version__}, {THREADS} threads")
    compare_steps(models or [ROOT / f"configs/zoo/large/{name}.toml" for name in ("resnet18", "mobilenet_v2", "unet")])
    if not models:
        compare_trainers()


if __name__ == "__main__":
    main()
