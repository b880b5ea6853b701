"""Writes timm_results.safetensors, for backbones_test.cpp. It needs timm and safetensors, but no published weights.

    python tests/layers/timm_results.py ARCHITECTURE...

Each architecture gets a checksum of its tensors' names and shapes. Those of SIZES also get their outputs, for weights
and an input that both sides compute from the tensors' names.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

SIZES = {
    "resnet18": (40, 64),
    "mobilenetv3_small_100": (40, 64),
    "mobilenetv3_large_075": (40, 64),
    "mobilenetv4_conv_small": (40, 64),
    "mobilenetv4_conv_medium": (40, 64),
    "efficientnet_b1": (40, 64),
    "convnext_atto": (40, 64),
    "convnextv2_atto": (40, 64),
    "vit_tiny_patch16_224": (48, 240),
    "vit_small_patch14_reg4_dinov2": (28, 42),
}


def values_for(name, shape):
    mixed = (np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))) * np.uint32(2654435761)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(2246822519)
    noise = ((mixed >> 8) / 2**23 - 1).reshape(shape)
    if len(shape) > 1:
        return torch.tensor(noise * (1 if shape[0] == 1 else np.sqrt(4 / np.prod(shape[1:]))), dtype=torch.float32)
    return torch.tensor(noise / 4 + (0 if name.endswith(("bias", "mean")) else 0.9), dtype=torch.float32)


tensors, checksums = {}, {}
for name in sys.argv[1:]:
    is_vit = name.startswith(("vit", "deit"))
    with torch.device("cpu" if name in SIZES else "meta"):
        model = timm.create_model(name, num_classes=0, **({"dynamic_img_size": True} if is_vit else {})).eval()
    state = model.state_dict()
    listed = "".join(f"{key} {list(state[key].shape)}\n" for key in sorted(state))
    checksums[name] = f"{zlib.crc32(listed.encode())} {model.pretrained_cfg['classifier']}"
    if name not in SIZES:
        continue
    model.load_state_dict({key: values_for(key, old.shape) if old.ndim else old for key, old in state.items()})
    x = values_for("input", (1, 3, *SIZES[name]))
    with torch.no_grad():
        tensors[f"{name}/features"] = model(x)
        stages = model.forward_intermediates(x, [2, 5, 8, 11] if is_vit else 4, intermediates_only=True)
        if is_vit:
            stages[3] = model.norm(stages[3].movedim(1, 3)).movedim(3, 1)
    tensors[f"{name}/size"] = torch.tensor(SIZES[name])
    for number, stage in enumerate(stages, 1):
        tensors[f"{name}/stage{number}"] = stage[:, :2].contiguous()
save_file(tensors, Path(__file__).with_suffix(".safetensors"), checksums)
