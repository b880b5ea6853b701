"""A rule for each operator. It takes the operator's arguments and gives its results, with views for tensors."""

from tarn._torch.rules import axes, elements, norms, products, reductions, windows  # noqa: F401 (they fill the table)
from tarn._torch.rules.table import RULES, WHOLE_FUNCTIONS

__all__ = ["RULES", "WHOLE_FUNCTIONS"]
