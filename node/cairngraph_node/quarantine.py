"""What a server of a cluster does about damage to its data.

It stops, and leaves a note. Started again, it waits until every group has a leader without it, and
only then moves its data aside and joins as an empty server. Nothing is deleted but what an earlier
damage set aside, so an operator still has the files if the other servers fail too.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Final

from cairngraph_core.cluster.directory import Directory
from cairngraph_core.host import Offload
from cairngraph_node.storage.files import Damage, Files, StorageFault, write_document

logger = logging.getLogger(__name__)

_NOTE: Final = "damaged"
_ASIDE: Final = "set-aside"
_DATA: Final = ("log", "groups", "identity")
_POLL_SECONDS: Final = 0.2


def note_damage(files: Files, damage: Damage) -> None:
    with suppress(StorageFault):  # then the next start finds the damage again
        write_document(files, _NOTE, damage.message)


def has_damage_noted(files: Files) -> bool:
    return _NOTE in files.names("")


async def set_aside(files: Files, directory: Directory, offload: Offload) -> None:
    logger.warning(
        "%s says that this server's data is damaged; it will be rebuilt once the other servers"
        " lead every group",
        files.describe(_NOTE),
    )
    while True:
        reports = (await directory.survey()).values()
        groups = max((len(r.placement.groups) for r in reports if r.HasField("genesis")), default=0)
        if groups and len(directory.reported_leaders()) == groups:
            break
        await asyncio.sleep(_POLL_SECONDS)
    await offload(partial(_move_data, files))
    logger.warning("the damaged data is now in %s, which may be deleted", files.describe(_ASIDE))


def _move_data(files: Files) -> None:
    files.make_directory(_ASIDE)
    for name in _DATA:
        if name in files.names(""):
            files.remove(f"{_ASIDE}/{name}")
            files.rename(name, f"{_ASIDE}/{name}")
    files.sync_directory(_ASIDE)
    files.sync_directory("")
    files.remove(_NOTE)  # last, so that a crash before now leads here again
    files.sync_directory("")
