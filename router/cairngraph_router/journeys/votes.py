"""A parliament's votes. They belong to one visit of its stage."""

from msgspec.structs import asdict, replace

from cairngraph.errors import AlreadyExists, FailedPrecondition, InvalidArgument, PermissionDenied
from cairngraph_core.model import journeys
from cairngraph_router.journeys import moves
from cairngraph_router.journeys.journey import Event, Journey
from cairngraph_router.journeys.records import Ballot, Visit, stage_id
from cairngraph_router.transactions.audit import to_text


async def cast(journey: Journey, stage: str, ballot: Ballot) -> None:
    """`ballot` has yet to get its key and its time."""
    visit, name = _find_parliament(journey, stage, ballot.assessor), ballot.assessor
    seat = next(each for each in journey.spec(visit).parliament.assessors if each.name == name)
    if seat.key_id and seat.key_id != journey.author.key_id:
        raise PermissionDenied(f"only the key {seat.key_id!r} votes as {name!r}", field="assessor")
    if earlier := next((each for each in visit.ballots if each.assessor == name), None):
        if (earlier.score, earlier.hard_stop) != (ballot.score, ballot.hard_stop):
            raise AlreadyExists(
                f"{name!r} has voted {earlier.score} in {visit.stage!r}, and a vote is final",
                field="assessor",
            )
        return
    said = {k: v for k, v in asdict(ballot).items() if k not in ("key_id", "timestamp")}
    await journey.emit(Event.ASSESSMENT_SUBMITTED, visit.stage, **said)
    target_id = stage_id(journey.state.journey_type, visit.stage)
    await journey.audit(journeys.ASSESSMENT, target_id, stage=visit.stage, **said)
    now = to_text(journey.state.updated_at)
    visit.ballots.append(replace(ballot, key_id=journey.author.key_id, timestamp=now))
    if ballot.hard_stop or not moves.verdict_of(journey, visit).missing:
        await moves.advance_or_stay(journey, visit, "", moves.Cause())


def _find_parliament(journey: Journey, stage: str, assessor: str) -> Visit:
    sitting = {
        visit.stage: [each.name for each in journey.spec(visit).parliament.assessors]
        for visit in journey.state.visits.values()
        if journey.spec(visit).HasField("parliament") and stage in ("", visit.stage)
    }
    if not sitting:
        raise FailedPrecondition(
            f"journey {journey.id!r} is in {journey.marking.stage!r}, and no parliament"
            f"{f' {stage!r}' if stage else ''} is sitting",
            entity_id=journey.id,
        )
    seated = [name for name, assessors in sitting.items() if assessor in assessors]
    if not seated:
        names = ", ".join(repr(name) for assessors in sitting.values() for name in assessors)
        raise InvalidArgument(
            f"{assessor!r} is not one of the assessors, {names}", field="assessor"
        )
    if len(seated) > 1:
        names = ", ".join(map(repr, seated))
        raise InvalidArgument(f"{assessor!r} sits in {names}; name one", field="stage")
    return journey.state.visits[seated[0]]
