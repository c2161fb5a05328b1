"""Faults, and checks of what survives them.

`workloads` make calls, record what each was told in a `history`, and judge that record afterwards.
They know nothing of what they run on. `cluster` runs them against real processes, and
`simulation` against the same server code on a fake clock, network and disk.

Nothing that a production server imports leads here: faults enter only through a launcher in this
package.
"""
