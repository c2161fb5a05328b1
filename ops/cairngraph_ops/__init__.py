"""Everything that runs CairnGraph, as opposed to being it.

- `cli`: the `cairngraph` command, which parses flags and calls the packages below.
- `wiring`: puts node and router together into the servers of one process.
- `process`: that process's life: signals, logs, probes, and the embedded server.
- `local`: servers as child processes of this machine.
- `importer`, `demo` and `bench`: the commands of those names, all clients of the SDK.
"""
