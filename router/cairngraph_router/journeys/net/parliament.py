"""A parliament's verdict, from the votes so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from cairngraph.v1.journey_definition_pb2 import Parliament


@dataclass(frozen=True, slots=True)
class Vote:
    """One assessor's opinion: a risk from 0 to 1, and whether a human must look."""

    score: float
    hard_stop: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the votes come to.

    Attributes:
        stage: Where the journey must go, or None until there is a quorum.
        reason: Why, in words.
        risk: The weighted mean of the scores, or 0 without any.
        disagreement: The highest score less the lowest.
        missing: The assessors who have not voted.
    """

    stage: str | None
    reason: str
    risk: float
    disagreement: float
    missing: tuple[str, ...]


def tally(parliament: Parliament, votes: Mapping[str, Vote]) -> Verdict:
    """Count the votes of the named assessors, and no others."""
    voters = [each for each in parliament.assessors if each.name in votes]
    missing = tuple(each.name for each in parliament.assessors if each.name not in votes)
    scores = [_exact(votes[each.name].score) for each in voters]
    weights = [_exact(each.weight or 1) for each in voters]
    total = sum(weights) or Fraction(1)
    risk = sum(score * weight for score, weight in zip(scores, weights, strict=True)) / total
    disagreement = max(scores, default=0) - min(scores, default=0)

    def verdict(stage: str | None, reason: str) -> Verdict:
        return Verdict(stage, reason, float(risk), float(disagreement), missing)

    if stops := [each.name for each in voters if votes[each.name].hard_stop]:
        return verdict(parliament.gate, f"a hard stop by {', '.join(stops)}")
    quorum = parliament.quorum or len(parliament.assessors)
    if len(voters) < quorum:
        waiting = ", ".join(missing)
        return verdict(None, f"{len(voters)} of the {quorum} votes needed; none yet from {waiting}")
    if disagreement > _exact(parliament.max_disagreement):
        return verdict(
            parliament.gate,
            f"the scores differ by {float(disagreement)}, more than {parliament.max_disagreement}",
        )
    if risk > _exact(parliament.max_risk):
        return verdict(
            parliament.rejected, f"the risk is {float(risk)}, above {parliament.max_risk}"
        )
    return verdict(
        parliament.approved, f"the risk is {float(risk)}, not above {parliament.max_risk}"
    )


def _exact(number: float) -> Fraction:
    """Return the decimal that was meant. In binary floating point, 0.9 - 0.6 > 0.3."""
    return Fraction(repr(number))
