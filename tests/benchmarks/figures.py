"""What is measured, and what it should reach."""

from math import inf

import attrs


@attrs.frozen
class Target:
    """A bound on our figure: as a multiple of `peer`'s, or with no peer in its own unit."""

    bound: float
    peer: str | None = None


@attrs.frozen
class Figure:
    label: str
    targets: list[Target]
    higherIsBetter: bool = False

    def judged(self, medians, ours):
        for target in self.targets:
            unit = medians[target.peer] if target.peer else 1
            # On a busy machine, a peer may answer nothing in the one second of a quick round.
            value = medians[ours] / unit if unit else inf
            met = value >= target.bound if self.higherIsBetter else value <= target.bound
            yield attrs.asdict(target) | {"value": value, "met": met}


def expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"wrong answer: {found!r:.300} instead of {wanted!r:.300}")
