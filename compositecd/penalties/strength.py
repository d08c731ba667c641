"""A penalty as a function of its strength."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from compositecd.penalties.base import On, Penalty, Sum
from compositecd.penalties.claims import claims, with_strength


@attrs.frozen
class Family:
    at: Callable[[float], Penalty]
    proportional: bool
    """Whether each positive strength's penalty is that multiple of strength 1's."""


def family(penalty: Penalty, vary: Any = None) -> Family:
    """Vary the one term that has a `strength`, or those in `vary`, in proportion to the first."""
    terms = [term for term in _terms(penalty) if hasattr(term, "strength")]
    if vary is not None:
        named = [vary] if isinstance(vary, Penalty) else list(vary)
        wanted = [term for each in named for term in _terms(each) if hasattr(term, "strength")]
        if not wanted or not set(map(id, wanted)) <= set(map(id, terms)):
            raise ValueError("vary must be a penalty of f that has a strength, or a list of them")
        terms = wanted
    elif len(terms) > 1:
        raise ValueError(
            f"{len(terms)} penalties in {penalty!r} have a strength: pass the one to change as "
            "vary=, or a list of them to change in proportion"
        )
    if not terms:
        raise ValueError("a path needs a penalty with a `strength` field, such as cd.L1(1.0)")
    lead: float = terms[0].strength
    if len(terms) > 1 and lead == 0:
        raise ValueError(
            "the first penalty in vary sets the proportions, so its strength cannot be 0"
        )
    shares = {id(term): term.strength / lead if k else 1.0 for k, term in enumerate(terms)}

    def at(strength: float, part: Any = penalty) -> Any:
        if isinstance(part, Sum):
            return Sum(at(strength, part.left), at(strength, part.right))
        if isinstance(part, On):
            return On(at(strength, part.penalty), part.indices)
        if id(part) not in shares:
            return part
        return with_strength(part, strength * shares[id(part)])

    proportional = all(
        claims(term, "proportional") and (id(term) in shares or not hasattr(term, "strength"))
        for term in _terms(penalty)
    )
    return Family(at, proportional)


def _terms(penalty: Penalty) -> Iterator[Any]:
    if isinstance(penalty, Sum):
        yield from _terms(penalty.left)
        yield from _terms(penalty.right)
    elif isinstance(penalty, On):
        yield from _terms(penalty.penalty)
    else:
        yield penalty
