"""Backups: every commit up to one timestamp, in order, with no trace of shards.

A restore replays them under their own timestamps, so history comes back with the data, on any
number of shards. Request ids are not remembered across it.
"""
