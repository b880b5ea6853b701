"""Checks Tarn's pretrained models against timm's, with their published weights. It needs timm and safetensors.

    python scripts/check_timm.py PHOTOS [--models timm/NAME...] [--config FILE]

PHOTOS has a subfolder of images for each class. A configuration may choose the device. The exit status is 1 if a check
fails.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-3
MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/convnext_atto.d2_in1k",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "timm/vit_small_patch14_dinov2.lvd142m",
]
TUNING = """
data.validation = 0
train = { max_steps = 3, batch_size = 2 }
optimizer = { type = "adamw", lr = 0.01, groups = [{ layers = ["backbone"], lr = 1e-5 }] }
"""


def check(name: str, arguments: argparse.Namespace, folder: Path) -> bool:
    files = sorted(arguments.photos.glob("*/*"))
    files = files[:: max(len(files) // 6, 1)]
    published = timm.create_model(f"hf_hub:{name}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model=published))
    images = torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])

    def tarn(*words: str | Path) -> None:
        done = subprocess.run([arguments.tarn, *words], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    def difference(model: str | Path, module: nn.Module) -> float:
        layer = module.pretrained_cfg["classifier"] if module.num_classes else "features"
        out = folder / "logits.safetensors"
        tarn("features", model, *files, "--layer", layer, "--out", out, *(f"--config={c}" for c in arguments.config))
        with torch.no_grad():
            return float((load_file(out)["features"] - module.eval()(images)).abs().max())

    recipe = folder / "tuning.toml"
    recipe.write_text(f'model.pretrained = "{name}"{TUNING}')
    tarn("train", recipe, *arguments.config, "--set", f"data.path={arguments.photos}", "--out", folder / "run")
    tuned = timm.create_model(f"hf_hub:{name}", num_classes=len([*arguments.photos.glob("*/")]))
    tuned.load_state_dict(load_file(folder / "run/model.safetensors"), strict=True)
    moved = not torch.equal(next(tuned.parameters()), next(published.parameters()))

    before, after = difference(name, published), difference(folder / "run", tuned)
    passed = moved and before <= TOLERANCE and after <= TOLERANCE
    print(f"{'ok  ' if passed else 'FAIL'} {name}: logits differ by {before:.1e}, and after tuning by {after:.1e}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--config", type=Path, action="append", default=[])
    parser.add_argument("--tarn", type=Path, default=ROOT / "build/tarn")
    arguments = parser.parse_args()
    failed = False
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            failed |= not check(name, arguments, Path(folder))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
