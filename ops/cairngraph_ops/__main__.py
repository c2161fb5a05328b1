"""`python -m cairngraph_ops` is the `cairngraph` command."""

from cairngraph_ops.cli import main

main()
