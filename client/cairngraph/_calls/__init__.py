"""Every operation of the SDK, declared once for the blocking and the async engine.

An operation is a generator. It builds a request, yields the effects that it needs (see `effects`)
and returns its result; each engine performs those effects in its own way. To add one, write it in
the module of its topic, and name it in both engines.

Arguments are checked here only as far as is needed to encode them. The router judges the rest,
so that every language meets the same rules.
"""
