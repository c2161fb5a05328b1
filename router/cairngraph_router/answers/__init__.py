"""Answers a question with one of the operator's chat models, from what a search finds.

A model sees only what the caller's key may read. It has no tools, so whatever a stored text tells
it, all that it can affect is its own answer. Every citation is checked: the node was among the
evidence, and holds the quoted words. That the answer follows from them is not checked.

What a model's server says when it fails may name the operator's accounts or quote a tenant's text.
So the caller hears only what kind of failure it was, and the log adds the HTTP status.
"""
