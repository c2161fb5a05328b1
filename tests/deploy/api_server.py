"""A real Kubernetes control plane on loopback. It has no machines, so its pods stay pending."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack

from cairngraph_ops.process import addresses
from deploy.chart import program, run
from harness import eventually
from harness.certificates import issue


class ControlPlane(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root = root
        # Nothing of the user's, so that no command can find a cluster of theirs.
        self._env = {"PATH": os.environ["PATH"], "HOME": str(root), "KUBECONFIG": str(root / "k8s")}

    def start(self):
        store, peers, api = (self._free_address() for _ in range(3))
        tls, token = issue(self.root / "tls"), secrets.token_hex(16)
        (self.root / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{api}", "certificate-authority": str(tls.ca)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        (self.root / "k8s").write_text(json.dumps(config))
        self._spawn(
            "etcd",
            f"--data-dir={self.root / 'etcd'}",
            f"--listen-client-urls=http://{store}",
            f"--advertise-client-urls=http://{store}",
            f"--listen-peer-urls=http://{peers}",
            f"--initial-advertise-peer-urls=http://{peers}",
            f"--initial-cluster=default=http://{peers}",
        )
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://{store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # the usual one refuses a loopback address
            f"--secure-port={addresses.split(api)[1]}",
            f"--tls-cert-file={tls.chain}",
            f"--tls-private-key-file={tls.key}",
            f"--token-auth-file={self.root / 'tokens'}",
            f"--service-account-issuer=https://{api}",
            f"--service-account-key-file={tls.key}",
            f"--service-account-signing-key-file={tls.key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        )
        eventually(lambda: self.kubectl("get", "--raw=/readyz"), seconds=180)
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self._env['KUBECONFIG']}",
            "--controllers=statefulset-controller",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def helm(self, *arguments, **options):
        return run("helm", *arguments, env=self._env, **options)

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self._env, **options)

    def get(self, namespace, kind):
        """Return the objects of a kind, by name."""
        items = json.loads(self.kubectl("get", "-n", namespace, kind, "-o=json").stdout)["items"]
        return {item["metadata"]["name"]: item for item in items}

    def _free_address(self):
        placeholder, address = addresses.bind(addresses.ANY_LOOPBACK_PORT)
        self.enter_context(placeholder)
        return address

    def _spawn(self, name, *flags):
        with (self.root / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                [program(name), *flags], env=self._env, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)
