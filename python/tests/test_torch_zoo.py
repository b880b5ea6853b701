"""Models that others wrote. Each is skipped without its package; scripts/check-torch installs them all."""

import copy
from importlib import import_module

import numpy as np
import pytest
import tarn
from torch_models import ACROSS_KINKS, assert_same_step

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error::tarn.FallbackWarning")


def timm(name, size=224, **options):
    return "timm", lambda timm: timm.create_model(name, **options), (3, size, size)


def smp(name, encoder):
    return "segmentation_models_pytorch", lambda smp: getattr(smp, name)(encoder, encoder_weights=None), (3, 96, 96)


def vision(name):
    return "torchvision.models", lambda models: getattr(models.segmentation, name)(weights_backbone=None), (3, 96, 96)


def dynunet(nets):
    sizes = {"kernel_size": [3] * 4, "strides": [1, 2, 2, 2], "upsample_kernel_size": [2] * 3}
    return nets.DynUNet(3, 1, 2, deep_supervision=True, deep_supr_num=2, **sizes)


def unetr(nets):
    return nets.UNETR(1, 2, (32, 32, 32), feature_size=8, hidden_size=96, mlp_dim=192, num_heads=4)


def yolo(tasks):
    model = tasks.DetectionModel("yolov8n.yaml", verbose=False)
    return model.train()


MODELS = {
    "vit_tiny": timm("vit_tiny_patch16_224"),
    "deit_tiny_distilled": timm("deit_tiny_distilled_patch16_224"),
    "swin_tiny": timm("swin_tiny_patch4_window7_224"),
    "mobilevit_xxs": timm("mobilevit_xxs", 128),
    "convnextv2_atto": timm("convnextv2_atto", 96),
    "resnet_features": timm("resnet18", 96, features_only=True),
    "fpn": smp("FPN", "resnet34"),
    "unet_efficientnet": smp("Unet", "efficientnet-b0"),
    "unet_mit": smp("Unet", "mit_b0"),
    "unetr": ("monai.networks.nets", unetr, (1, 32, 32, 32)),
    "dynunet": ("monai.networks.nets", dynunet, (1, 32, 32, 32)),
    "lraspp": vision("lraspp_mobilenet_v3_large"),
    "deeplabv3": vision("deeplabv3_mobilenet_v3_large"),
    "yolov8n": ("ultralytics.nn.tasks", yolo, (3, 96, 96)),
}
ONE_OUTPUT = [name for name in MODELS if name not in ("resnet_features", "dynunet", "lraspp", "deeplabv3", "yolov8n")]


def make(name):
    package, build, shape = MODELS[name]
    pytest.importorskip(package.partition(".")[0])
    torch.manual_seed(0)
    return build(import_module(package)), torch.randn(4, *shape)


@pytest.mark.parametrize("name", MODELS)
def test_it_runs_whole_in_tarn_and_gives_pytorchs_outputs_and_gradients(name):
    module, x = make(name)
    plain, fast = copy.deepcopy(module), tarn.accelerate(module)
    for mode in (True, True, False, False):
        assert_same_step(fast.train(mode), plain.train(mode), x, tolerance=ACROSS_KINKS)


@pytest.mark.parametrize("name", ONE_OUTPUT)
def test_it_becomes_a_model_for_any_batch(name):
    module, x = make(name)
    model, wanted = tarn.from_torch(module, x[:1]), module.eval()(x).detach()
    np.testing.assert_allclose(model(x), wanted, atol=1e-3 * float(wanted.abs().max()))
