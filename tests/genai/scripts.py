"""Answers for the scripted model."""

import json


def entity(name, kind, **more):
    return {"name": name, "type": kind, **more}


def relation(source, kind, target, quote):
    return {"source": source, "type": kind, "target": target, "quote": quote}


def sources_of(request):
    return [json.loads(line) for line in request.prompt.splitlines() if line.startswith('{"source')]


def citing(quote, answer="Forty [{n}]."):
    """Return a model that cites whichever source has `quote`."""

    def respond(request):
        (number,) = (source["source"] for source in sources_of(request) if quote in source["text"])
        citations = [{"source": number, "quote": quote.upper()}]
        return {"answered": True, "answer": answer.format(n=number), "citations": citations}

    return respond


def advising(action_type, recommended, reasoning="All is in order.", confidence=0.9):
    return locals()
