"""An answer as an `Inference` node, which holds all that is needed to give it again."""

from hashlib import sha256
from typing import Any

from cairngraph.v1.answer_service_pb2 import AnswerQuestionResponse, Citation
from cairngraph.values import Properties
from cairngraph_router.attention.inferences import Inference


def inference_id(*whose_request: bytes) -> str:
    return f"answer:{sha256(b''.join(whose_request)).hexdigest()[:32]}"


def as_inference(question: str, answer: AnswerQuestionResponse, node_id: str) -> Inference:
    cited = dict.fromkeys(citation.node_id for citation in answer.citations)
    citations = [
        {"source": each.source, "node_id": each.node_id, "title": each.title, "quote": each.quote}
        for each in answer.citations
    ]
    details: dict[str, Any] = {
        "model": answer.chat_model,
        "citations": citations,
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
    }
    return Inference(
        question=question,
        answer=answer.answer,
        evidence=[(node_id, 1.0) for node_id in cited],
        properties=details,
        node_id=node_id,
    )


def as_answer(node_id: str, properties: Properties) -> AnswerQuestionResponse | None:
    """Return None if someone has since changed the node beyond recognition."""
    stored: dict[str, Any] = dict(properties)
    try:
        return AnswerQuestionResponse(
            answer=stored["answer"],
            answered=True,
            citations=[Citation(**citation) for citation in stored["citations"]],
            inference_id=node_id,
            chat_model=stored["model"],
            input_tokens=stored["input_tokens"],
            output_tokens=stored["output_tokens"],
        )
    except (KeyError, TypeError, ValueError):
        return None
