"""Running helm and its like, and reading what the chart renders."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

import harness

REPOSITORY = Path(__file__).resolve().parents[2]
CHART = REPOSITORY / "helm/cairngraph"
VALUES = {path.stem.removesuffix("-values"): path for path in sorted(CHART.glob("ci/*.yaml"))}


def program(name):
    return shutil.which(name) or harness.missing(f"{name} is not on PATH: see .ci/tools")


def run(name, *arguments, status=0, **options):
    result = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def template(values=None, *, base=None, chart=CHART, status=0):
    """Run `helm template` with `values`, on top of the file `base` of the chart's ci/."""
    files = [f"--values={VALUES[base]}"] if base else []
    command = ["template", "cairngraph", chart, "--namespace=data", *files, "--values=-"]
    return run("helm", *command, input=json.dumps(values or {}), status=status)


def render(values=None, **options):
    """Return the objects by `Kind/name`."""
    documents = filter(None, yaml.safe_load_all(template(values, **options).stdout))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents}


def pod_of(workload):
    """Return the pod, or the template of the pods, of an object. None if it has neither."""
    spec = workload.get("spec", {})
    spec = spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec
    return workload if workload["kind"] == "Pod" else spec.get("template")


def copy_at_version(folder, version):
    """Return a copy of the chart as a later release would have it."""
    shutil.copytree(CHART, folder)
    about = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (folder / "Chart.yaml").write_text(
        yaml.dump(about | {"version": version, "appVersion": version})
    )
    return folder
