"""Functions of a neighbourhood: pooling, resizing and padding."""

from typing import Any

from tarn._torch.graph import Graph
from tarn._torch.rules.table import Rule, require, rule, sizes


@rule("max_pool#d max_pool#d_with_indices")
def max_pool(
    g: Graph,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> str:
    window = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    name = g.add("max_pool", [input], ceil_mode=ceil_mode, **{key: sizes(value) for key, value in window.items()})
    if isinstance(g.result, tuple):
        g.winners[id(g.result[1])] = name
    return name


@rule("max_unpool#d")
def max_unpool(g: Graph, input: Any, indices: Any, *_: Any, **__: Any) -> str:
    require(id(indices) in g.winners, "its indices are not those of a max pooling")
    return g.add("max_unpool", [input], pool=g.winners[id(indices)])


@rule("avg_pool#d")
def avg_pool(
    g: Graph,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> str:
    window = {
        "kernel_size": sizes(kernel_size),
        "stride": sizes(stride),
        "padding": sizes(padding),
        "ceil_mode": ceil_mode,
    }
    return g.add(
        "avg_pool", [input], None, count_include_pad=count_include_pad, divisor_override=divisor_override, **window
    )


def adaptive(kind: str) -> Rule:
    return lambda g, input, output_size, return_indices=False: g.add(
        kind, [input], output_size=list(g.result.shape[2:])
    )


rule("adaptive_avg_pool#d")(adaptive("avg_pool"))
rule("adaptive_max_pool#d")(adaptive("max_pool"))


@rule("interpolate")
def interpolate(
    g: Graph,
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> str:
    require(
        mode in ("nearest", "linear", "bilinear", "trilinear") and not antialias, f'it has mode "{mode}", or antialias'
    )
    by_size = scale_factor is None or recompute_scale_factor
    extent = {"size": list(g.result.shape[2:])} if by_size else {"scale_factor": sizes(scale_factor)}
    return g.add("upsample", [input], None, mode=mode, align_corners=bool(align_corners), **extent)


@rule("pad")
def pad(g: Graph, input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> str:
    axes = input.dim() - 2
    *pairs, channels, batch = (list(pad[2 * axis : 2 * axis + 2]) or [0, 0] for axis in range(axes + 2))
    require(not any(batch), "it pads the batch")
    source = g.add("pad", [input], padding=pairs[::-1], mode=mode, value=value) if pairs else g.source(input)
    if not any(channels):
        return source
    require(mode == "constant" and not value, "it pads the channels with other values than 0")
    own, wanted = range(input.shape[1]), range(-channels[0], input.shape[1] + channels[1])
    return g.add(
        "gather", [source], indices=[at * (at in own) for at in wanted], weights=[float(at in own) for at in wanted]
    )


@rule("local_response_norm")
def lrn(g: Graph, input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> str:
    return g.add("lrn", [input], size=size, alpha=alpha, beta=beta, k=k)


rule("pixel_shuffle")(lambda g, input, upscale_factor: g.add("pixel_shuffle", [input], upscale_factor=upscale_factor))
rule("pixel_unshuffle")(
    lambda g, input, downscale_factor: g.add("pixel_unshuffle", [input], downscale_factor=downscale_factor)
)
