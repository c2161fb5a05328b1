"""What `helm test` runs. It writes nothing, so that the store can still take a restore."""

import os
import sys
import time

from cairngraph import GraphEngine

deadline = time.monotonic() + 120
with GraphEngine(os.environ["CAIRNGRAPH_AT"], api_key=os.environ["CAIRNGRAPH_API_KEY"]) as engine:
    while True:
        status = engine.cluster_status()
        up = {server.id for server in status.servers if server.up}
        if status.settled and up >= set(range(1, int(os.environ["NODES"]) + 1)):
            break
        if time.monotonic() > deadline:
            sys.exit(f"The cluster has not settled with all its nodes: {status}")
        time.sleep(1)
    engine.count_nodes()  # which takes a timestamp, and reads every shard
print(f"Settled, with {len(up)} nodes and {len(status.shards)} shards")
