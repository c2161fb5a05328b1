"""The MCP front: tools for agents, on the SDK's async engine.

A tool is a function in `tools`, whose signature and docstring are all that a model is told of it.
`tool` checks arguments against that, `results` makes an answer fit for a model's context, and
`server` puts both behind the official MCP SDK. `http` and `stdio` differ only in whose engine a
call gets.

No tool decides a permission. What a tool `needs` only keeps it off the list of a key that would be
refused. Nothing is kept between calls: page tokens, cursors and claims travel with the caller, so
any router can answer. No tool opens a file.

Only `meters` is imported when a server starts.
"""
