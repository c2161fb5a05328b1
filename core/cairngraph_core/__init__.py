"""What servers and routers both need, and nothing else.

`model` says what the data is and where it lives. `cluster` finds the server that should take a
call. `rpc` carries the call. `host` is the machine as the rest of the code may see it.
`telemetry` is what operators see of it. `formats` spells values as text.
"""
