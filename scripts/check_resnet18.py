"""Checks configs/resnet18.toml against timm's ResNet-18, with its published weights. It needs timm and safetensors.

    hf download timm/resnet18.a1_in1k model.safetensors --local-dir resnet18
    python scripts/check_resnet18.py resnet18/model.safetensors [CONFIG...]

Further configurations choose the device. The exit status is 1 if a check fails.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-3
# Fine-tuning takes few and small images, so that it ends within a minute or so.
SIDE = 64
SAMPLES = {"train": 400, "t10k": 200}
CLASSES = 10
LEAST_ACCURACY = 0.6


@dataclass
class Tarn:
    program: Path
    device_configs: list[Path]
    folder: Path

    def run(self, command: str, *arguments: str | Path) -> None:
        resnet = ROOT / "configs/resnet18.toml"
        subprocess.run([self.program, command, resnet, *self.device_configs, *arguments], check=True)

    def logits(self, weights: Path, images: Tensor, classes: int) -> Tensor:
        batch, out = self.folder / "batch.safetensors", self.folder / "out.safetensors"
        save_file({"input": images}, batch)
        shape = [f"--set=model.input={list(images.shape[1:])}", f"--set=model.layers.fc.out_features={classes}"]
        self.run("trace", "--eval", "--weights", weights, "--batch", batch, "--out", out, *shape)
        logits: Tensor = load_file(out)["output"]
        return logits


def verdict(passed: bool, finding: str) -> bool:
    print(f"{'ok  ' if passed else 'FAIL'} {finding}", flush=True)
    return passed


def same_logits(tarn: Tarn, weights: Path, images: Tensor, classes: int, what: str) -> bool:
    module = timm.create_model("resnet18", num_classes=classes).eval()
    module.load_state_dict(load_file(weights), strict=True)
    with torch.no_grad():
        expected = module(images)
    difference = (tarn.logits(weights, images, classes) - expected).abs().max().item()
    largest = expected.abs().max().item()
    return verdict(difference <= TOLERANCE, f"{what}: logits of up to {largest:.1f} differ by {difference:.1e}")


def read_fashion(folder: Path, split: str, side: int, count: int) -> tuple[Tensor, Tensor]:
    """The first images of a split, enlarged and in three channels, and their labels. Both are bytes."""

    def read(name: str, header: int, size: int) -> Tensor:
        with gzip.open(folder / f"{split}-{name}-ubyte.gz") as file:
            return torch.frombuffer(bytearray(file.read(header + size)[header:]), dtype=torch.uint8)

    images = read("images-idx3", 16, count * 28 * 28).view(count, 1, 28, 28).float()
    images = nn.functional.interpolate(images, side, mode="bilinear")
    return images.round().byte().repeat(1, 3, 1, 1), read("labels-idx1", 8, count)


def normalized(images: Tensor) -> Tensor:
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    result: Tensor = (images / 255 - mean) / std
    return result


def write_idx(path: Path, values: Tensor) -> None:
    sizes = b"".join(size.to_bytes(4, "big") for size in values.shape)
    path.write_bytes(bytes([0, 0, 8, values.dim()]) + sizes + values.numpy().tobytes())


def fine_tunes(tarn: Tarn, weights: Path, fashion: Path) -> bool:
    for split, count in SAMPLES.items():
        images, labels = read_fashion(fashion, split, SIDE, count)
        write_idx(tarn.folder / f"{split}-images-idx3-ubyte", images)
        write_idx(tarn.folder / f"{split}-labels-idx1-ubyte", labels)
    run = tarn.folder / "run"
    settings = {
        "data.format": "idx",
        "data.path": tarn.folder,
        "model.input": [3, SIDE, SIDE],
        "model.layers.fc.out_features": CLASSES,
        "train.epochs": 4,
    }
    overrides = [f"--set={key}={value}" for key, value in settings.items()]
    tarn.run("train", ROOT / "configs/fine_tune.toml", "--weights", weights, "--out", run, *overrides)

    accuracy = max(json.loads(line)["test_accuracy"] for line in (run / "metrics.jsonl").read_text().splitlines())
    before, after = load_file(weights), load_file(run / "model.safetensors")
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    images = normalized(read_fashion(fashion, "t10k", SIDE, 16)[0])
    return all(
        [
            verdict(accuracy >= LEAST_ACCURACY, f"fine-tuned on {SAMPLES['train']} images: accuracy {accuracy:.1%}"),
            verdict(changed == {"layer3", "layer4", "fc"}, f"the layers that changed: {', '.join(sorted(changed))}"),
            same_logits(tarn, run / "model.safetensors", images, CLASSES, "Tarn's weights, loaded with strict=True"),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("configs", type=Path, nargs="*")
    parser.add_argument("--tarn", type=Path, default=ROOT / "build/tarn")
    parser.add_argument("--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    pictures = normalized(read_fashion(arguments.fashion_mnist, "t10k", 224, 3)[0])
    images = torch.cat([pictures, torch.randn(2, 3, 224, 224)])  # noise, since the pictures' channels are all alike
    with tempfile.TemporaryDirectory() as folder:
        tarn = Tarn(arguments.tarn, arguments.configs, Path(folder))
        published = same_logits(tarn, arguments.weights, images, 1000, "the published weights at 224x224")
        tuned = fine_tunes(tarn, arguments.weights, arguments.fashion_mnist)
    return 0 if published and tuned else 1


if __name__ == "__main__":
    sys.exit(main())
