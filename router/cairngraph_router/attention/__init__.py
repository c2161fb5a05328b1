"""Graph-grounded attention: searching where the graph says to, and adding to it what was learned.

    focus.py        routes a question to a community, ranks that, and searches it
    inferences.py   writes an answer down, with edges to its evidence
    profile.py      describes a collection, and suggests settings for it

Each works in one transaction, so on one snapshot and within the rights of its key.
"""
