"""What `ask` returns."""

from dataclasses import dataclass

from cairngraph.v1.answer_service_pb2 import AnswerQuestionResponse


@dataclass(frozen=True, slots=True)
class Citation:
    """Words that the server has found in a node. In the answer, `[source]` points to them."""

    source: int
    node_id: str
    title: str
    quote: str


@dataclass(frozen=True, slots=True)
class Answer:
    """A model's answer to a question.

    Attributes:
        answer: Its words. Empty if the search found nothing, in which case it was not asked.
        answered: False if the evidence does not hold the answer. Then nothing was written.
        inference_id: Of the `Inference` node, if one was written.
    """

    answer: str
    answered: bool
    citations: list[Citation]
    inference_id: str | None
    chat_model: str
    input_tokens: int
    output_tokens: int


def decode_answer(message: AnswerQuestionResponse) -> Answer:
    return Answer(
        message.answer,
        message.answered,
        [Citation(each.source, each.node_id, each.title, each.quote) for each in message.citations],
        message.inference_id or None,
        message.chat_model,
        message.input_tokens,
        message.output_tokens,
    )
