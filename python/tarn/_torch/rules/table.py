"""The table of rules, and what they all need."""

from collections.abc import Callable
from typing import Any

from tarn._torch.graph import Unsupported

Rule = Callable[..., str | list[str]]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """In a name, # stands for 1, 2 and 3."""

    def register(function: Rule) -> Rule:
        RULES.update({name.replace("#", axes): function for name in names.split() for axes in "123"})
        return function

    return register


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise Unsupported(cause)


def sizes(value: Any) -> Any:
    """PyTorch lets a list of one stand for all axes, and an empty one for the default."""
    if not isinstance(value, list | tuple):
        return value
    return list(value) if len(value) > 1 else next(iter(value), None)
