"""The sandbox's seccomp filter. It refuses the calls that hold memory outside any process."""

import struct
from typing import Final

# By machine: its AUDIT_ARCH, and the numbers of shmget, semget, msgget, memfd_create, memfd_secret
# and io_uring_setup.
_MACHINES: Final = {
    "x86_64": (0xC000003E, (29, 64, 68, 319, 447, 425)),
    "aarch64": (0xC00000B7, (194, 190, 186, 279, 447, 425)),
}
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_X32_CALLS: Final = 0x40000000  # the same calls again, under other numbers
_ALLOW: Final = 0x7FFF0000
_NO_SUCH_CALL: Final = 0x00050000 | 38  # ENOSYS, on which libraries do without


def seccomp_filter(machine: str) -> bytes | None:
    """Return the program in classic BPF, or None for a machine whose numbers are not known."""
    if machine not in _MACHINES:
        return None
    architecture, numbers = _MACHINES[machine]
    tests = [(_JUMP_IF_AT_LEAST, _X32_CALLS), *((_JUMP_IF_EQUAL, number) for number in numbers)]
    # Each is its code, how many to skip if true, how many if false, and its operand.
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, len(tests) + 2, architecture),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        *((code, len(tests) - place, 0, value) for place, (code, value) in enumerate(tests)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NO_SUCH_CALL),
    ]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
