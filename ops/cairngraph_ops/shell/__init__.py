"""`cairngraph query`: statements from an argument, a file or a person, and their results.

`splitting` cuts text into statements and commands, and a `session.Session` runs them. `script` and
`interactive` are the two loops that feed it. `output` and `table` print rows as they arrive.
Rows go to standard output and all else to standard error. Whatever comes from the graph passes
`words.printable` on its way to a terminal, errors included, since they quote it.
"""
