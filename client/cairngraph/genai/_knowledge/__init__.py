"""`AIGraphBuilder`: text becomes entities and relations, and a question becomes a read.

`extraction` asks the model about one piece of a text. `facts` holds what it said against the text,
and names things so that the same thing gets the same id. `storage` merges those facts into the
graph in one transaction, which is why documents that are added at once make no duplicates.

A text may be written to steer the model. So nothing that the model says is run as a write, or
becomes a property other than `name`, `description` and the map `attributes`.
"""
