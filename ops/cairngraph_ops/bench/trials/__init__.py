"""What is timed, and how its answers are checked.

A trial is a generator. It prepares a system, then yields one `Sample` each time it is asked, so the
runner can alternate between the two sides of a row. It raises `WrongAnswer` in place of a sample
whose answers differ from the workload's. Checks are made after the clock has stopped.
A trial that is too slow to repeat ends early.

Each module states what it needs of a system as a protocol, and the type checker holds rows to it.
"""
