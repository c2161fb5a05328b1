"""`helm install` and `helm upgrade`, against a real kube-apiserver."""

import json

import pytest

from deploy.api_server import ControlPlane
from deploy.chart import CHART, VALUES, copy_at_version
from harness import eventually

pytestmark = pytest.mark.tools


def custom_kind(kind):
    """Stands in for a kind of the Prometheus Operator's, and takes any fields."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start()
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plane.kubectl("create", "-f", "-", input=json.dumps(custom_kind(kind)))
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


def install(plane, namespace, *flags):
    """Install where only pods that meet the strictest Pod Security Standard may run."""
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    about = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": namespace, "labels": labels},
    }
    plane.kubectl("create", "-f", "-", input=json.dumps(about))
    result = plane.helm("install", "graph", CHART, "-n", namespace, *flags)
    assert "warning" not in result.stderr.lower()


def generated_secrets(plane, namespace):
    found = plane.get(namespace, "secrets").items()
    return {name: secret["data"] for name, secret in found if name.startswith("graph-")}


def test_install_upgrade_scale_and_uninstall(plane, tmp_path):
    def upgrade(*settings, chart=CHART, status=0):
        flags = [f"--set={setting}" for setting in settings]
        return plane.helm("upgrade", "graph", chart, "-n=life", *flags, status=status).stderr

    install(plane, "life")
    pods = eventually(lambda: len(pods := plane.get("life", "pods")) == 3 and pods)
    for ordinal in (1, 2, 3):  # all at once, with the ids and the names that they tell each other
        pod = pods[f"graph-cairngraph-node-{ordinal}"]
        assert pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] == str(ordinal)
        env = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}
        host = f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}.life.svc.cluster.local"
        assert f"{ordinal}={host}:7800" in env["CAIRNGRAPH_PEERS"].split(",")
    secrets = generated_secrets(plane, "life")
    assert len(secrets) == 3

    upgrade("node.replicas=5", chart=copy_at_version(tmp_path / "later", "9.1.0"))
    (nodes,) = plane.get("life", "statefulsets").values()
    assert nodes["spec"]["template"]["spec"]["containers"][0]["image"] == "cairngraph:9.1.0"
    assert generated_secrets(plane, "life") == secrets
    eventually(lambda: len(plane.get("life", "persistentvolumeclaims")) == 5)

    assert "has 4 shards" in upgrade("node.replicas=5", "shards=8", status=1)
    assert "drain --id 4" in upgrade("node.replicas=3", "node.drained={5}", status=1)
    upgrade("node.replicas=3", "node.drained={4,5}")

    plane.helm("uninstall", "graph", "-n=life")
    assert len(plane.get("life", "persistentvolumeclaims")) == 5


@pytest.mark.parametrize("name", VALUES)
def test_each_set_of_values_installs(plane, name):
    install(plane, name, f"--values={VALUES[name]}")
    test_pod = plane.helm("get", "hooks", "graph", "-n", name).stdout
    plane.kubectl("create", "--validate=strict", "-f", "-", input=test_pod)


def test_a_restore_is_started_as_the_manual_says(plane):
    install(plane, "restore", "--set=backup.enabled=true,backup.existingClaim=backups")
    source = "--from=cronjob/graph-cairngraph-backup"
    job = plane.kubectl(
        "create", "job", "restore", "-n=restore", source, "--dry-run=client", "-o=yaml"
    )
    job = plane.kubectl(
        "set", "env", "--local", "-f", "-", "RESTORE=x", "-o=yaml", input=job.stdout
    )
    plane.kubectl("create", "-n=restore", "-f", "-", input=job.stdout)
    (container,) = plane.get("restore", "jobs")["restore"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "RESTORE", "value": "x"} in container["env"]
