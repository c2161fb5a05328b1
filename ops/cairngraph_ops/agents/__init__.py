"""The commands that call language models in their own process: `build` and `worker`.

Both are ordinary clients, on the SDK. They keep nothing, so either may be killed at any time, and
any other takes up the step once its lease has lapsed.
"""
