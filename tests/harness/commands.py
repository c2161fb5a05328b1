"""Running the `cairngraph` command as a user does, and looking at its processes from outside."""

import http.client
import json
import os
import re
import subprocess
import sys

COMMAND = [sys.executable, "-m", "cairngraph_ops"]


def cairngraph(*arguments, env=None, status=0):
    """Run the command to its end, check its exit status, and return the CompletedProcess."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def cluster_status(target):
    """Return what `cluster status --json` prints."""
    return json.loads(cairngraph("cluster", "status", "--at", target, "--json").stdout)


def http_get(address, path):
    """Return the status and the text of the answer."""
    connection = http.client.HTTPConnection(address, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def metric(deployment, name):
    """Return one of the router's metrics."""
    metrics = http_get(deployment.http_address, "/metrics")[1]
    return float(re.search(rf"^{name} (.*)", metrics, re.M)[1])


def calls_in_flight(deployment):
    """Return how many calls the router is working on."""
    return metric(deployment, "cairngraph_calls_in_flight")


def is_running(pid):
    """Tell whether the process lives. An orphan that nobody has reaped does not."""
    if sys.platform == "linux":
        try:
            with open(f"/proc/{pid}/stat") as file:
                return file.read().rpartition(")")[2].split()[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")
