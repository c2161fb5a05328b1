"""A worker of the chart that names a model runs `cairngraph worker`."""

import asyncio

import pytest

from builder.cast import BACKEND, PROMPT, Cast, add_agent
from cairngraph import GraphEngine
from cairngraph.builder import Builder
from deploy.chart import pod_of, render, template
from deploy.kubelet import Kubelet
from harness import eventually, http_get, require_raft
from harness.models import ModelServer

pytestmark = pytest.mark.tools

KEY = {"secret": "cairngraph-admin-key", "key": "admin-key"}


def test_its_pod_does_a_build(tmp_path):
    require_raft()
    with ModelServer() as model:
        model.respond = Cast()
        worker = {"model": "openai:gpt-4o", "modelBaseUrl": model.base_url(), "apiKey": KEY}
        worker |= {"modelApiKeys": {"OPENAI_API_KEY": KEY}, "args": ["--no-run-code"]}
        values = {"workers": {"models": worker}}
        with Kubelet(tmp_path, render(values, base="smallest")) as kubelet:
            _, router = kubelet.start_node(1), kubelet.start_router()
            router.wait_for("readiness")
            pod = kubelet.start("Deployment/cairngraph-worker-models")
            pod.wait_for("readiness")
            key = kubelet.secret(KEY["secret"], KEY["key"]).decode()
            with GraphEngine(f"grpc://{router.address}:7800", api_key=key) as engine:
                add_agent(engine, BACKEND, "implementation")
                add_agent(engine, "UnittestAgent", "testing")
                builder = Builder(engine)
                asyncio.run(builder.start(PROMPT, build_id="b"))
                eventually(lambda: asyncio.run(builder.status("b")).status == "complete")
            assert model.requests[0].headers["authorization"] == f"Bearer {key}"
            metrics = http_get(f"{pod.address}:8100", "/metrics")[1]
            assert 'cairngraph_ready{role="worker"} 1' in metrics
            pod.stop()


def test_it_is_scraped_and_a_program_of_the_users_is_not():
    objects = render(base="everything")
    service = objects["Service/cairngraph-workers"]
    monitor = objects["ServiceMonitor/cairngraph"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
    selector = service["spec"]["selector"].items()
    pods = {key: pod for key, each in objects.items() if (pod := pod_of(each))}
    chosen = [key for key, pod in pods.items() if selector <= pod["metadata"]["labels"].items()]
    assert chosen == ["Deployment/cairngraph-worker-models"]


@pytest.mark.parametrize(
    ("worker", "complaint"),
    [({}, "needs a model"), ({"model": "openai:gpt-4o", "command": ["sh"]}, "takes no command")],
)
def test_what_it_runs_must_be_clear(worker, complaint):
    assert complaint in template({"workers": {"w": worker | {"apiKey": KEY}}}, status=1).stderr
