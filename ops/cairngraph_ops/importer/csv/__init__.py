"""CSV files of nodes and edges, with Gremlin-style, Neo4j-style or plain headers.

The pipeline is `text` (bytes to UTF-8), `records` (to rows with their line numbers, in chunks),
`header` (what each column is), `cells` (text to values) and `source`, which joins them. pyarrow
splits and converts the cells. Rows are found here first because pyarrow knows no line numbers, and
reads an unclosed quote in the last column as one cell that swallows the rest of the file.
"""
