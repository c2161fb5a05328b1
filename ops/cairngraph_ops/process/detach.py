"""`python -m cairngraph_ops.process.detach DIR LOCK_DESCRIPTOR` leaves an embedded server running.

`cairngraph.embedded` runs this module by name.
"""

import os
import sys
from pathlib import Path

# The fork comes before any import can start a thread, and orphans the server, so that its opener
# has no child to reap.
if __name__ == "__main__" and os.fork() == 0:
    from cairngraph_ops.process.embedded import run_embedded

    run_embedded(Path(sys.argv[1]), int(sys.argv[2]))
