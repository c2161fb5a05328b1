"""Each vendor's real client, against a local server that speaks its wire format."""

import asyncio
import contextlib
import socket
import subprocess
import sys
from dataclasses import dataclass

import pytest

from cairngraph import errors, limits
from cairngraph.genai import InvalidOutput, PromptTemplate, Provider, Usage, tool
from harness.models import MODELS, Fail, Hang, Raw, ToolCall

every_vendor = pytest.mark.parametrize("vendor", MODELS)


@dataclass
class City:
    name: str
    people: int


def ask(provider, prompt="Name a city.", **options):
    return asyncio.run(provider.generate(prompt, **options))


@every_vendor
def test_text_comes_with_its_tokens(model, vendor):
    model.script("Tromsø", "Bergen")
    provider = model.provider(vendor, max_output_tokens=77)
    reply = ask(provider, system="Be brief.")
    assert (reply.output, reply.model, reply.usage) == ("Tromsø", MODELS[vendor], Usage(11, 7, 1))
    (request,) = model.requests
    assert (request.model, request.system) == (MODELS[vendor], "Be brief.")
    assert request.prompt == "Name a city."
    assert any("scripted-key" in value for value in request.headers.values())
    assert ": 77" in str(request.body)
    assert ask(provider).output == "Bergen"  # on another event loop
    assert provider.usage.total_tokens == 36


@every_vendor
def test_malformed_output_is_sent_back_for_correction(model, vendor):
    model.script('{"name": "Os', {"name": "Oslo", "people": "many"}, {"name": "Oslo", "people": 7})
    reply = ask(model.provider(vendor), output=City)
    assert (reply.output, reply.usage) == (City("Oslo", 7), Usage(33, 21, 3))
    assert model.requests[0].wants("people")
    assert "valid integer" in model.requests[2].messages[-1]


@every_vendor
def test_output_that_stays_malformed_is_an_error(model, vendor):
    model.respond = lambda request: {"name": "Oslo"}
    provider = model.provider(vendor, max_retries=1)
    with pytest.raises(InvalidOutput, match="people"):
        ask(provider, output=City)
    assert provider.usage.requests == len(model.requests) == 2


@every_vendor
def test_rate_limits_and_faults_are_retried(model, vendor):
    model.script(Fail(429), Fail(503), "Oslo")
    assert ask(model.provider(vendor)).output == "Oslo"

    model.reset()
    model.respond = lambda request: Fail(429)
    with pytest.raises(errors.Overloaded, match="rate limit"):
        ask(model.provider(vendor))
    assert len(model.requests) == 3


@every_vendor
def test_a_wait_past_the_deadline_is_left_to_the_caller(model, vendor):
    model.script(Fail(429, retry_after_seconds=3600))
    with pytest.raises(errors.Overloaded) as raised:
        ask(model.provider(vendor))
    assert raised.value.retry_after_seconds == 3600


@every_vendor
@pytest.mark.parametrize("body", [None, b"<html>Bad gateway</html>", b"{}", b"[1]"])
def test_a_broken_response_is_an_error(model, vendor, body):
    model.script(Raw(body))
    with pytest.raises((errors.Unavailable, InvalidOutput), match=MODELS[vendor]):
        ask(model.provider(vendor, max_retries=0))


def test_a_dropped_connection_is_retried(model):
    model.script(Raw(None), "Oslo")
    assert ask(model.provider(temperature=0.25)).output == "Oslo"
    assert [request.body["temperature"] for request in model.requests] == [0.25, 0.25]


@every_vendor
def test_a_silent_server_times_out(model, vendor):
    model.script(Hang())
    with pytest.raises(errors.DeadlineExceeded, match=r"within 0\.3 s"):
        ask(model.provider(vendor, timeout_seconds=0.3))


@every_vendor
def test_a_refused_key_is_neither_retried_nor_shown(model, vendor):
    model.script(Fail(401, message="scripted-key is wrong"))
    with pytest.raises(errors.FailedPrecondition, match=r"\[key\] is wrong"):
        ask(model.provider(vendor))
    assert len(model.requests) == 1


def test_a_task_that_has_outlived_a_cancellation_can_still_ask(model):
    async def program():
        asyncio.current_task().cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return await model.provider().generate("Name a city.")

    model.script("Oslo")
    assert asyncio.run(program()).output == "Oslo"


def test_a_server_that_is_down_is_unavailable():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(errors.Unavailable, match="cannot be reached"):
            ask(Provider("ollama:llama3.2", url, max_retries=0))


@tool
def population(city: str) -> int:
    """Count the people of a city.

    Args:
        city: Its name in English.
    """
    if city != "Oslo":
        raise ValueError(f"{city} is unknown")
    return 717_710


@every_vendor
def test_a_model_calls_tools_and_hears_of_its_mistakes(model, vendor):
    calls = [ToolCall("population", given) for given in ({}, {"city": "Osl"}, {"city": "Oslo"})]
    model.script(*calls, {"name": "Oslo", "people": 717_710})
    reply = ask(model.provider(vendor), tools=[population], output=City)
    assert reply.output.people == population("Oslo")
    schema = model.requests[0].tools["population"]
    assert schema["properties"]["city"]["description"] == "Its name in English."
    heard = [request.messages[-1] for request in model.requests[1:]]
    assert "required" in heard[0] and "Osl is unknown" in heard[1] and "717710" in heard[2]


def test_a_failing_tool_ends_the_call_and_an_endless_one_is_cut_off(model):
    @tool(name="look-up", description="Look it up.")
    async def look_up(fail: bool) -> str:
        if fail:
            raise TimeoutError("the tool's own")
        return "nothing"

    model.script(ToolCall("look-up", {"fail": True}))
    with pytest.raises(TimeoutError, match="the tool's own"):
        ask(model.provider(), tools=[look_up])

    model.respond = lambda request: ToolCall("look-up", {"fail": False})
    with pytest.raises(InvalidOutput, match=f"after {limits.MODEL_MAX_REQUESTS} requests"):
        ask(model.provider(), tools=[look_up])


@pytest.mark.parametrize("mode", ["tool", "native", "prompted"])
def test_a_check_corrects_the_model_in_every_mode(model, mode):
    async def check(city):
        if city.people < 0:
            raise ValueError("nobody is negative")

    model.script({"name": "Oslo", "people": -1}, {"name": "Oslo", "people": 1})
    assert ask(model.provider(output_mode=mode), output=City, check=check).output.people == 1
    assert "nobody is negative" in model.requests[1].messages[-1]
    assert bool(model.requests[0].tools) == (mode == "tool")


def test_simple_tasks_go_to_the_cheaper_model(model):
    model.respond = lambda request: "done"
    provider = model.provider(cheap=model.provider("ollama"))
    assert ask(provider, "Translate 'cairn' into French.").model == "llama3.2"
    assert ask(provider, "Design a schema for invoices.").model == "gpt-4o"
    assert ask(provider, "Summarise: " + "word " * 1000).model == "gpt-4o"
    assert ask(provider, tools=[population]).model == "gpt-4o"
    assert ask(provider, "Design a logo.", simple=True).model == "llama3.2"
    assert ask(provider, simple=False).model == "gpt-4o"


def test_what_the_cheaper_model_fails_goes_to_the_other(model):
    model.script("a city", {"name": "Oslo", "people": 7})
    cheap = model.provider("ollama", max_retries=0)
    reply = ask(model.provider(cheap=cheap), output=City)
    assert (reply.model, reply.usage.requests, cheap.usage.requests) == ("gpt-4o", 2, 1)


def test_the_environment_names_the_default_model(model, monkeypatch):
    with pytest.raises(errors.FailedPrecondition, match="no language model is configured"):
        Provider()
    for name, value in model.environment().items():
        monkeypatch.setenv(name, value)
    model.script("Oslo", "Oslo")
    assert ask(Provider()).output == "Oslo"

    ask(Provider("openai-compatible:local", model.base_url()))
    keys = [request.headers["authorization"] for request in model.requests]
    assert keys == ["Bearer scripted-key", "Bearer none"]


def test_bad_arguments_say_what_to_do(model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    provider = model.provider()
    for attempt, message in [
        (lambda: Provider("gpt-4o"), "VENDOR:MODEL"),
        (lambda: Provider("anthropic:claude"), "set ANTHROPIC_API_KEY"),
        (lambda: Provider("openai-compatible:local"), "needs a base_url"),
        (lambda: Provider("ollama:llama3.2", "localhost:11434"), "needs a base_url"),
        (lambda: model.provider(max_retries=-1), "max_retries"),
        (lambda: ask(provider, " "), "empty"),
        (lambda: ask(provider, "x" * (limits.PROMPT_MAX_CHARACTERS + 1)), "at most"),
        (lambda: ask(provider, "\ud800"), "prompt"),
        (lambda: ask(provider, tools=[len]), "@tool"),
        (lambda: ask(provider, output=socket.socket), "cannot be described"),
        (lambda: tool(lambda: 1), "cannot name a tool"),
        (lambda: tool(ask), "needs a docstring"),
    ]:
        with pytest.raises(errors.CairnGraphError, match=message):
            attempt()
    assert model.requests == []


def test_without_the_extra_the_error_names_it(model):
    program = f"""
import asyncio, sys
sys.modules.update(pydantic_ai=None, pydantic=None, jinja2=None)
from cairngraph.genai import Provider
asyncio.run(Provider("ollama:llama3.2", {model.url!r}).generate("Hello"))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install '.[genai]'" in ran.stderr.splitlines()[-1]


def test_a_template_fills_in_values_and_never_runs_them():
    template = PromptTemplate("{% for n in notes %}\n- {{ n }}\n{% endfor %}\n{{ self_ | json }}")
    assert template.variables == {"notes", "self_"}
    rendered = template.render(notes=["{{ 7 * 7 }}", "<b>"], self_={"å": None})
    assert rendered == '- {{ 7 * 7 }}\n- <b>\n{"å": null}'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("one\n{% if %}", "line 2"),
        ("{{ absent }}", "'absent' is undefined"),
        ("{{ notes.__class__ }}", "unsafe"),
        ("{{ notes.append(1) }}", "unsafe"),
        ("{% include 'other' %}", "other"),
        ("{{ 'x' * 10**12 }}", "at most"),
        ("{{ 9 ** 99999999 }}", "exponent"),
        ("{% for _ in range(99999) %}{{ 'x' * 999 }}{% endfor %}", "at most"),
        ("{{" + "(" * 5000 + ")" * 5000 + "}}", "nested"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_template_is_refused(source, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        PromptTemplate(source).render(notes=[])
