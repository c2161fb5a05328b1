"""Runs the pods that the chart renders, with no container engine.

Each is a process under bubblewrap, with the pod's command, variables, user, mounts and read-only
root. This checkout stands in for the image, and a hosts file for DNS. A pod has a loopback address
of its own, new at each start, in place of 0.0.0.0. Nothing else that was rendered is changed.
"""

import base64
import json
import os
import random
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from deploy.chart import REPOSITORY, pod_of, program
from harness import eventually, http_get

NAMESPACE = "data"
_SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/sys"]
_IMAGE = [sys.base_prefix, sys.prefix, str(REPOSITORY)]


class Pod:
    def __init__(self, container, address, process, pid, log):
        self.container, self.address = container, address
        self._process, self._pid, self._log = process, pid, log

    def passes(self, probe):
        """Make the pod's "startup", "liveness" or "readiness" probe once."""
        assert self._process.poll() is None, self.output()
        request = self.container[f"{probe}Probe"]["httpGet"]
        assert request.get("scheme", "HTTP") == "HTTP"
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        try:
            return http_get(f"{self.address}:{ports[request['port']]}", request["path"])[0] == 200
        except ConnectionError:
            return False

    def wait_for(self, probe):
        eventually(lambda: self._process.poll() is not None or self.passes(probe))
        assert self._process.poll() is None, self.output()

    def finish(self):
        """Wait for it to succeed, and return its output."""
        assert self._process.wait(180) == 0, self.output()
        return self.output()

    def stop(self):
        os.kill(self._pid, signal.SIGTERM)
        self.finish()

    def kill(self):
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._process.wait()

    def output(self):
        return self._log.read_text()


class Kubelet(ExitStack):
    """Runs pods of `objects`, which an upgrade replaces. Claims are folders under `claims`."""

    def __init__(self, root, objects):
        super().__init__()
        self.root, self.objects, self.claims = root, objects, root / "claims"
        self._network = f"127.{random.randrange(1, 255)}.{random.randrange(1, 255)}"
        self._serials = count(1)
        self._addresses = {}  # by DNS name
        (root / "hosts").touch()
        (root / "nsswitch.conf").write_text("hosts: files\n")

    def secret(self, name, key):
        return base64.b64decode(self.objects[f"Secret/{name}"]["data"][key])

    def start_node(self, ordinal):
        nodes = self.objects["StatefulSet/cairngraph-node"]
        name, service = f"cairngraph-node-{ordinal}", nodes["spec"]["serviceName"]
        # Otherwise its name would not resolve until it was ready.
        assert self.objects[f"Service/{service}"]["spec"]["publishNotReadyAddresses"]
        claims = [each["metadata"]["name"] for each in nodes["spec"]["volumeClaimTemplates"]]
        volumes = [
            {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}"}}
            for claim in claims
        ]
        fields = {"metadata.labels['apps.kubernetes.io/pod-index']": str(ordinal)}
        host = f"{name}.{service}.{NAMESPACE}.svc.cluster.local"
        return self._start(nodes, name, host, fields, volumes)

    def start_router(self):
        """Start the one router that the Service leads to."""
        routers = self.objects["Deployment/cairngraph-router"]
        return self._start(routers, "router", f"cairngraph.{NAMESPACE}.svc")

    def start(self, key, **variables):
        """Start a pod that only calls others, with `variables` as `kubectl set env` adds them."""
        return self._start(self.objects[key], key.partition("/")[2], variables=variables)

    def _start(self, workload, name, host=None, fields=(), volumes=(), variables=()):
        spec, serial = pod_of(workload)["spec"], next(self._serials)
        (container,) = spec["containers"]
        folder, address = self.root / f"{name}.{serial}", f"{self._network}.{serial}"
        folder.mkdir()
        if host:
            self._addresses[host] = address
            lines = [f"{at} {each}\n" for each, at in self._addresses.items()]
            (self.root / "hosts").write_text("".join(lines))  # in place, as pods have it mounted
        env = self._environment(container, {"metadata.name": name, **dict(fields)}, address)
        command = [_expand(word, env) for word in container["command"] + container.get("args", [])]
        sandbox = self._sandbox(spec, [*spec["volumes"], *volumes], folder)
        reader, writer = os.pipe()
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(
                [program("bwrap"), "--info-fd", str(writer), *map(str, sandbox), *command],
                env=env | dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writer],
            )
        os.close(writer)
        with open(reader) as info:
            pid = json.loads(info.read() or "{}").get("child-pid")
        pod = Pod(container, address, process, pid, folder / "log")
        assert pid, pod.output()
        self.callback(lambda: print(f"--- {folder.name}\n{pod.output()}"))  # shown on failure
        self.callback(pod.kill)
        return pod

    def _environment(self, container, fields, address):
        env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": "/tmp"}
        env |= {name: text for name, text in os.environ.items() if name == "PYTHONPATH"}
        for variable in container["env"]:
            match variable:
                case {"value": text}:
                    value = _expand(text, env).replace("0.0.0.0", address)
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = fields[path]
                case {"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}:
                    value = self.secret(secret, key).decode()
                case _:
                    raise AssertionError(variable)
            env[variable["name"]] = value
        return env

    def _sandbox(self, spec, volumes, folder):
        (container,), user = spec["containers"], spec["securityContext"]
        flags = ["--die-with-parent", "--unshare-user", "--unshare-pid", "--as-pid-1"]
        flags += ["--uid", user["runAsUser"], "--gid", user["runAsGroup"], "--dev", "/dev"]
        flags += ["--proc", "/proc", "--chdir", container.get("workingDir", "/")]
        by_name = {volume["name"]: volume for volume in volumes}
        for mount in container["volumeMounts"]:
            source = self._fill(by_name[mount["name"]], folder / mount["name"])
            flags += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                source,
                mount["mountPath"],
            ]
        for path in (*_SYSTEM, *_IMAGE):
            flags += ["--ro-bind-try", path, path]
        for name in ("hosts", "nsswitch.conf"):
            flags += ["--ro-bind", self.root / name, f"/etc/{name}"]
        return (
            flags + ["--remount-ro", "/"] * container["securityContext"]["readOnlyRootFilesystem"]
        )

    def _fill(self, volume, folder):
        files = {}
        match volume:
            case {"persistentVolumeClaim": {"claimName": claim}}:
                folder = self.claims / claim
                (folder / "lost+found").mkdir(parents=True, exist_ok=True)
            case {"secret": {"secretName": name, **rest}}:
                every = [
                    {"key": key, "path": key} for key in self.objects[f"Secret/{name}"]["data"]
                ]
                files = {i["path"]: self.secret(name, i["key"]) for i in rest.get("items", every)}
            case {"configMap": {"name": name}}:
                texts = self.objects[f"ConfigMap/{name}"]["data"]
                files = {path: text.encode() for path, text in texts.items()}
        folder.mkdir(exist_ok=True)
        for path, content in files.items():
            (folder / path).write_bytes(content)
        return folder


def _expand(text, env):
    """Replace $(NAME) as Kubernetes does: where NAME is defined already."""
    return re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1], found[0]), text)
