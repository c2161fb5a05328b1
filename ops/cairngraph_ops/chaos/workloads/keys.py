"""Keys for clients to contend on."""

from random import Random


class RotatingKeys:
    """A few keys at a time, each retired after some use so that its history stays short."""

    def __init__(self, prefix: str, at_once: int, uses_each: int) -> None:
        self._prefix = prefix
        self._uses_each = uses_each
        self._uses = [0] * at_once
        self.used: dict[str, None] = {}

    def pick(self, random: Random) -> str:
        lane = random.randrange(len(self._uses))
        key = f"{self._prefix}-{lane}-{self._uses[lane] // self._uses_each}"
        self._uses[lane] += 1
        self.used[key] = None
        return key
