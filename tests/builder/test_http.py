"""A build that is started, followed and fetched over HTTP."""

import asyncio
import io
import zipfile

from harness.web import client, events_in

from .cast import BACKEND, CODE, PROMPT, carry_on, events_of

START = "/api/pipeline/v2/stream"


def test_a_build_outlives_its_request_and_is_resumed(server, tenant, builder, model):
    with client(server, tenant) as web:
        with web.stream("POST", START, json={"prompt": PROMPT}) as response:
            first = next(events_in(response))
        assert (first.name, first.data["prompt"]) == ("build_started", PROMPT)
        build_id, resuming = first.data["build_id"], {"Last-Event-ID": first.last_id}

        with web.stream("POST", START, json={"prompt": PROMPT}, headers=resuming) as response:
            assert carry_on(builder, model, build_id, sandbox=None).status == "complete"
            *rest, end = events_in(response)
        told = [(event.event_type, event.data) for event in events_of(builder, build_id)]
        assert [(each.name, each.data) for each in (first, *rest)] == told
        assert (rest[-1].name, end.name) == ("build_complete", "stream_end")
        assert len(web.get("/journeys").json()["items"]) == 1

        path = f"/builds/{build_id}"
        with web.stream("GET", f"{path}/stream", params={"cursor": rest[-2].last_id}) as response:
            assert list(events_in(response)) == [rest[-1], end]
        assert web.get(f"{path}/stream", params={"cursor": f"{build_id}/0"}).status_code == 400
        assert web.get(path).json()["status"] == "complete"
        assert web.get(f"{path}/files").json()["files"] == asyncio.run(builder.files(build_id))
        with zipfile.ZipFile(io.BytesIO(web.get(f"{path}/archive").content)) as archive:
            assert archive.read("basket.py").decode() == CODE
        assert web.post(START, json={"prompt": " "}).status_code == 400


def test_a_checkpoint_is_edited_and_approved(server, tenant, builder, model, small_team):
    with client(server, tenant) as web:
        new = {"prompt": PROMPT, "checkpoints": ["implementation"], "build_id": "b"}
        with web.stream("POST", START, json=new) as response:
            carry_on(builder, model, "b", sandbox=None)
            told = next(each.data for each in events_in(response) if each.name == "checkpoint")
        assert web.post(START, json=new).status_code == 409
        task = f"/tasks/{told['checkpoint_id']}"
        assert web.get(task).json()["context"]["review"]["files"] == {"basket.py": CODE}
        edits = {"files": {"basket.py": f"# Seen.\n{CODE}"}, "outputs": {BACKEND: "Looked at."}}
        decision = {"decision": "approve", "context": {"review": edits}}
        assert web.post(f"{task}/resolve", json=decision).status_code == 200
        assert carry_on(builder, model, "b", sandbox=None).status == "complete"
        assert web.get("/builds/b/files").json()["files"]["basket.py"] == f"# Seen.\n{CODE}"
