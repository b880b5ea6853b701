"""Checks `tarn export` against ONNX Runtime, and `tarn import` against PyTorch.

Needs torch, torchvision, safetensors, onnx, onnxruntime and onnxscript. Prints a line for each check, and fails if any
does.
"""

import argparse
import functools
import json
import logging
import subprocess
import sys
import tempfile
import tomllib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "bench"))

import onnx  # noqa: E402
import onnxruntime  # noqa: E402
import torch  # noqa: E402
import torch_model  # noqa: E402
from onnx_models import MODELS  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402
from torch import Tensor, nn  # noqa: E402

TOLERANCE = 1e-4
ZOO = sorted((ROOT / "configs/zoo").glob("*.toml"))
Table = dict[str, Any]


class Bench:
    """The `tarn` program and an empty folder."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.config, self.weights, self.onnx = (folder / f"model.{end}" for end in ("toml", "safetensors", "onnx"))

    def run(self, *arguments: object) -> None:
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())

    def trace(self, batch: dict[str, Tensor], *arguments: object) -> dict[str, Tensor]:
        save_file(batch, self.folder / "batch")
        files = ("--batch", self.folder / "batch", "--out", self.folder / "traced")
        self.run("trace", self.config, *files, "--set", "device.threads=1", *arguments)
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "traced").items()}

    def infer(self, batch: Tensor) -> Tensor:
        size = f"--set=model.input={list(batch.shape[1:])}"
        return self.trace({"input": batch}, "--weights", self.weights, "--eval", size)["output"]


def difference(got: Tensor, expected: Tensor) -> float:
    """The largest difference, relative to the largest value where that is above 1."""
    error = float((got - expected).abs().max() / expected.abs().max().clamp(min=1))
    if got.shape != expected.shape or not error <= TOLERANCE:
        raise RuntimeError(f"{list(got.shape)} differs from {list(expected.shape)} by {error:.1e}")
    return error


def vary(tensors: dict[str, Tensor]) -> None:
    """Moves the biases, scales and running statistics away from their initial values."""
    for name, tensor in tensors.items():
        if tensor.dim() == 1:
            tensor.mul_(torch.rand_like(tensor) + 0.5)
            tensor.add_(0 if name.endswith("running_var") else 0.2 * torch.randn_like(tensor))


def check_export(bench: Bench, model: Table) -> str:
    shape = model["input"]
    mean = [0.1 * (channel + 1) for channel in range(shape[0])]
    text = f"model = {json.dumps(model, separators=(', ', ' = '))}\ndata = {{ mean = {mean}, std = 0.5 }}\n"
    bench.config.write_text(text)
    # One step of training gives every tensor of the model.
    batch = {"input": torch.randn(4, *shape), "target": torch.zeros(4, dtype=torch.int64)}
    weights = bench.trace(batch, "--steps", 1, "--set", "train.batch_size=4")
    del weights["losses"]
    vary(weights)
    save_file(weights, bench.weights, {"tarn.model_version": "1", "tarn.config": text})
    errors = []
    for flags in ([], ["--normalize"]):
        bench.run("export", bench.weights, "--onnx", bench.onnx, *flags)
        onnx.checker.check_model(bench.onnx, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(bench.onnx, options)
        stated = session.get_inputs()[0].shape[1:]
        larger = [size if size == fixed else 3 * size for size, fixed in zip(shape, stated, strict=True)]
        for sizes in ([1, *shape], [5, *larger]):
            raw = 2 * torch.randn(*sizes)
            normalized = (raw - torch.tensor(mean).view(-1, *[1] * (len(shape) - 1))) / 0.5
            output = session.run(["output"], {"input": (raw if flags else normalized).numpy()})[0]
            errors.append(difference(torch.from_numpy(output), bench.infer(normalized)))
    return f"off by {max(errors):.1e}, input {stated}"


def check_import(bench: Bench, make: Callable[[], nn.Module], shape: list[int], how: Table) -> str:
    module = make().eval()
    vary(module.state_dict())
    rows = 2 if any(key.startswith("dynamic") for key in how) else 1
    torch.onnx.export(module, (torch.randn(rows, *shape),), bench.onnx, input_names=["x"], verbose=False, **how)
    bench.run("import", bench.onnx, "--out", bench.folder)
    batch = torch.randn(8, *shape)
    with torch.no_grad():
        expected = module(batch)
    error = difference(bench.infer(batch), expected)
    settings = ("train.batch_size=8", "optimizer.type=adam", "optimizer.lr=1e-4")
    arguments = ["--weights", bench.weights, "--steps", 10, *(f"--set={setting}" for setting in settings)]
    classes = torch.randint(expected.shape[1], (8, *expected.shape[2:]))
    losses = bench.trace({"input": batch, "target": classes}, *arguments)["losses"]
    if not losses[-1] < losses[0]:
        raise RuntimeError(f"the loss does not fall: {losses.tolist()}")
    return f"off by {error:.1e}, loss {losses[0]:.3f} to {losses[-1]:.3f}"


def checks() -> Iterator[tuple[str, Callable[[Bench], str]]]:
    modules = dict(MODELS)
    for path in ZOO:
        config = torch_model.load_config(path)
        modules[path.stem] = (functools.partial(torch_model.Network, config), config["model"]["input"])
        yield f"export {path.stem}", functools.partial(check_export, model=config["model"])
    for index, case in enumerate(tomllib.loads((ROOT / "tests/onnx/layer_cases.toml").read_text())["cases"]):
        # The layers around the case let it train.
        layers = [{"type": "batch_norm"}, {"type": "network", "layers": case["layers"]}, {"type": "flatten"}]
        model = {"input": case["input"], "layers": layers}
        yield f"export case {index} {case['layers'][-1]['type']}", functools.partial(check_export, model=model)
    exporters: dict[str, Table] = {
        "torchscript fixed": {"dynamo": False},
        "torchscript dynamic": {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}},
        "torchscript unfolded": {"dynamo": False, "do_constant_folding": False, "opset_version": 14},
        "dynamo fixed": {"dynamo": True},
        "dynamo dynamic": {"dynamo": True, "dynamic_shapes": ({0: torch.export.Dim("batch")},)},
        "dynamo unfolded": {"dynamo": True, "optimize": False, "opset_version": 18},
    }
    for name, (make, shape) in modules.items():
        for exporter, how in exporters.items():
            yield f"import {name} {exporter}", functools.partial(check_import, make=make, shape=shape, how=how)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the checks whose names hold all of these")
    parser.add_argument("--tarn", type=Path, default=ROOT / "build/tarn")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    outcomes = []
    for name, check in checks():
        if not all(word in name for word in arguments.words):
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            try:
                print(f"ok      {name}: {check(Bench(arguments.tarn, Path(folder)))}", flush=True)
                outcomes.append(True)
            except Exception as error:
                print(f"FAILED  {name}: {error}", flush=True)
                outcomes.append(False)
    print(f"{sum(outcomes)} of {len(outcomes)} passed")
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
