"""Who changed what: history, ledgers, contributions, agents' statistics and errors, and purges.

None of it is a second record. A `Revision` is two versions and their commit's record, read from the
shard, and the rest is made of revisions or of the shards' index by agent. These reads go round
`Transaction`, so each passes through `Past`, which holds the rule for what a key may see.
"""
