"""Turns text into vectors, with the models that the operator has named.

A model is loaded when it is first used, and never on the event loop. A text's vector has length 1
(or 0, if the model makes nothing of it) and does not depend on what is embedded along with it.
Whatever keeps a model from answering is a `ModelUnavailable`, whose message a tenant may read: so
addresses and paths go only to the log.
"""
