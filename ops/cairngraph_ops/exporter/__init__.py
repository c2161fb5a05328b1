"""`cairngraph export`: one snapshot of a graph, as files that `import` reads back exactly.

`records` streams the nodes or the edges. `csv`, `jsonl` and `parquet` each write such a stream.
CSV and Parquet must name their columns before the first row, so they read the snapshot twice:
`columns` finds the type that holds all of a property's values, and falls back on JSON.
Only ids, labels, types and properties are written. History and indexes belong to a backup.
"""
