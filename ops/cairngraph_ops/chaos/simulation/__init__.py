"""Runs the production servers and routers on machines that exist only in memory.

`loop`, `network`, `disk` and `stores` stand in for the operating system, and `cluster` puts
processes on them. `faults`, `volumes` and `membership` disturb them, `ledger` and `recovery` watch
for what must never happen, and `schedule` makes one run out of one seed. Nothing here reads a real
clock or draws from any other source of randomness, so a seed always gives the same run.

gRPC, RocksDB and the SDK's transport are replaced, so their faults are not found here.
"""
