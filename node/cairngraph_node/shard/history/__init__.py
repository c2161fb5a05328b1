"""What a shard keeps about its versions, and the two ways in which it gives them up.

`indexes` are written with each commit: by agent, and of the changes that replace a version.
`retention` removes what was replaced long enough ago, and `erasure` carries out purges. Both work
in commands of a bounded size, which the leader's `sweeper` proposes, so replicas remove the same.

Both go through `removal`, which keeps one invariant: a version is listed in its commit's record and
in the indexes for exactly as long as it exists. A record that lists nothing goes too. What is left
is therefore always a sequence of commits that gives the present graph, which is what a backup is.
"""
