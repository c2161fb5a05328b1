"""Everything that runs CairnGraph, as opposed to being it.

- `cli`: the `cairngraph` command, which parses flags and calls the packages below.
- `wiring`: puts node and router together into the servers of one process.
- `process`: that process's life: signals, logs, probes, and the embedded server.
- `local`: servers as child processes of this machine.
- `importer`, `exporter`, `shell`, `backups`, `demo` and `agents` (`build` and `worker`): commands
  that are clients of a router. `formats` is what the first two share.
- `chaos` and `bench`: commands that start servers of their own, to break them or to time them.
"""
