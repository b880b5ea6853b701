"""The table of rules."""

from collections.abc import Callable

from tarn._torch.views import View

Rule = Callable[..., View | list[View]]
# By the operator's name, without the underscores at its ends.
RULES: dict[str, Rule] = {}
# The names that are those of functions in torch.nn.functional, which the tracer does not look into.
WHOLE_FUNCTIONS: set[str] = set()


def rule(names: str, whole: bool = False) -> Callable[[Rule], None]:
    """In a name, # stands for 1, 2 and 3."""

    def register(function: Rule) -> None:
        own = {name.replace("#", axes): function for name in names.split() for axes in "123"}
        RULES.update(own)
        WHOLE_FUNCTIONS.update(own if whole else ())

    return register
