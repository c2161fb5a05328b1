"""Questions that the server answers with a language model."""

from collections.abc import Mapping
from typing import Any

from cairngraph._answer_results import Answer, decode_answer
from cairngraph._calls import arguments
from cairngraph._calls.arguments import Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.scope import Scope
from cairngraph._calls.search import MODES, Mode
from cairngraph.v1.session_service_pb2 import Call


def ask(
    scope: Scope,
    question: str,
    k: int | None = None,
    label: Names = None,
    filters: Filters = None,
    mode: Mode = "graph",
    *,
    chat_model: str | None = None,
    read_only: bool = False,
    agent_metadata: Mapping[str, Any] | None = None,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Answer]:
    """Have one of the server's chat models answer from what `hybrid_search` finds.

    The server checks the citations and, unless `read_only`, writes the answer as an `Inference`.
    `k` and `chat_model` are by default those of the tenant's retrieval settings.
    """
    call = Call()
    request = call.answer_question
    request.question = arguments.text(question, "question")
    if k is not None:
        request.k = arguments.whole_number(k, "k")
    request.labels.extend(arguments.names(label, "label"))
    fill_filter(filters, request.filter)
    request.mode = arguments.choice(mode, MODES, "mode")
    request.chat_model = arguments.text(chat_model or "", "chat_model")
    if read_only:
        request.read_only = True
        reply = (yield from scope.deliver(scope.delivery(call, timeout_seconds))).replies[0]
    else:
        options = request.options
        reply = yield from scope.write(call, options, agent_metadata, request_id, timeout_seconds)
    return decode_answer(reply.answer_question)
