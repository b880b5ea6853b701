"""Pretrained weights, which the library asks for when it needs some that are not in the hub's cache."""

import sys


def fetch_model(name: str) -> None:
    """Puts one of timm's models there, if that can be done. The library reports whatever is still amiss."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        return
    print(f"fetching {name} from the Hugging Face hub", file=sys.stderr)
    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name, file)
    except Exception as error:  # the hub's client has no common base for its errors
        print(f"cannot fetch {name}: {error}", file=sys.stderr)
