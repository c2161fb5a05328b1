"""Reads a file as `cairngraph import` does, with no server."""

from cairngraph_ops.importer.batches import Nodes
from cairngraph_ops.importer.options import Options
from cairngraph_ops.importer.sources import open_source


class Reader:
    """Puts the content given in `path`, and reads it. `survey` is that of the last read."""

    def __init__(self, path):
        self.path = path
        self.survey = None

    def batches(self, content=None, *, edges=False, **options):
        if content is not None:
            self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        source = open_source(self.path, Options(**options), edges=edges)
        self.survey = source.survey()
        found = list(source.batches())
        assert self.survey.row_count == sum(len(batch.lines) for batch in found)
        return found

    def __call__(self, content=None, **options):
        """Return each row: (id, labels, properties) or (id, type, source, target, properties)."""
        by_line = {}
        for batch in self.batches(content, **options):
            rows, no_ids = batch.rows, [None] * len(batch.lines)
            if isinstance(rows, Nodes):
                keys = (rows.node_ids or no_ids, rows.labels)
            else:
                keys = (rows.edge_ids or no_ids, rows.edge_types, rows.source_ids, rows.target_ids)
            for row, (line, *key) in enumerate(zip(batch.lines, *keys, strict=True)):
                cells = {name: column[row] for name, column in batch.properties.items()}
                by_line[line] = (*key, {k: v for k, v in cells.items() if v is not None})
        return [by_line[line] for line in sorted(by_line)]
