"""A rule for each of PyTorch's functions. It has the function's arguments, and returns the layer of each result."""

from tarn._torch.rules import axes, elements, weights, windows  # noqa: F401 (they fill the table)
from tarn._torch.rules.table import RULES

__all__ = ["RULES"]
