"""Operators on a neighbourhood: convolution, pooling and resizing."""

from typing import Any

from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout
from tarn._torch.rules.table import Rule, rule
from tarn._torch.views import View


def sizes(value: Any) -> Any:
    """PyTorch lets a list of one stand for all axes, and an empty one for the default."""
    if not isinstance(value, list | tuple):
        return value
    return list(value) if len(value) > 1 else next(iter(value), None)


def window(g: Graph, kind: str, input: View, tensors: Any = None, **options: Any) -> View:
    require(all(int(axes) + 2 == input.rank for axes in g.call.name if axes.isdigit()), "its input has no batch axis")
    options = {key: sizes(value) for key, value in options.items()}
    return Layout.by_rows(g, input).apply(kind, [input], g.shape, tensors, **options)


@rule("convolution")
def convolution(g: Graph, input: View, weight: View, bias: View | None, *rest: Any) -> View:
    stride, padding, dilation, is_transposed, output_padding, groups = rest
    options = {"out_channels": g.shape[1], "kernel_size": weight.shape[2:], "bias": bias is not None, "groups": groups}
    options |= {"stride": stride, "padding": padding, "dilation": dilation}
    options |= {"output_padding": output_padding} if is_transposed else {}
    return window(g, "conv_transpose" if is_transposed else "conv", input, {"weight": weight, "bias": bias}, **options)


@rule("max_pool#d max_pool#d_with_indices", whole=True)
def max_pool(
    g: Graph,
    input: View,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> list[View]:
    """The layer stands for its indices too."""
    options = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    return [window(g, "max_pool", input, ceil_mode=ceil_mode, **options)] * 2


@rule("max_unpool#d", whole=True)
def max_unpool(g: Graph, input: View, indices: View, *_: Any, **__: Any) -> View:
    pool = indices.layer
    require(pool.options["type"] == "max_pool" and indices.is_in_order(), "its indices are not those of a max pooling")
    return View(g.add("max_unpool", [g.dense(input), pool], pool.inputs[0].shape))


@rule("avg_pool#d", whole=True)
def avg_pool(
    g: Graph,
    input: View,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> View:
    options = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    return window(
        g, "avg_pool", input, count_include_pad=count_include_pad, divisor_override=divisor_override, **options
    )


def adaptive(kind: str) -> Rule:
    return lambda g, input, output_size, return_indices=False: window(g, kind, input, output_size=g.shape[2:])


rule("adaptive_avg_pool#d", whole=True)(adaptive("avg_pool"))
rule("adaptive_max_pool#d", whole=True)(adaptive("max_pool"))


@rule("interpolate", whole=True)
def interpolate(
    g: Graph,
    input: View,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> View:
    if mode == "area":
        return window(g, "avg_pool", input, output_size=g.shape[2:])
    is_known = mode in ("nearest", "linear", "bilinear", "trilinear") and not antialias
    require(is_known, f'it has mode "{mode}", or antialias')
    require(len(g.call.operands) == 1, "its size is a tensor")
    extent = {"size": g.shape[2:]} if scale_factor is None or recompute_scale_factor else {"scale_factor": scale_factor}
    return window(g, "upsample", input, None, mode=mode, align_corners=bool(align_corners), **extent)


def shuffling(kind: str, option: str) -> Rule:
    def shuffle(g: Graph, input: View, factor: int) -> View:
        require(input.rank == 4, "its input has other axes than a batch of images")
        return window(g, kind, input, None, **{option: factor})

    return shuffle


rule("pixel_shuffle")(shuffling("pixel_shuffle", "upscale_factor"))
rule("pixel_unshuffle")(shuffling("pixel_unshuffle", "downscale_factor"))
