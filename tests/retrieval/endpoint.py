"""An endpoint on loopback that answers as OpenAI's `/embeddings` does."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

KEY = "not-a-real-key"
DIMENSIONS = {"words": 512, "other-words": 512, "wide": 640}
# What a vector knows and BM25 does not.
_SYNONYMS = {"automobile": "car", "physician": "doctor", "hound": "dog"}


def vector_of(model, text):
    """Count the words. Each model hashes them its own way, so that no two share a space."""
    vector = [0] * DIMENSIONS[model]
    for word in re.findall(r"\w+", text.lower()):
        place = crc32(_SYNONYMS.get(word, word).encode()) // len(model)
        vector[place % len(vector)] += 1
    return vector


class Endpoint(ThreadingHTTPServer):
    """`intercept(model, texts)` may block, or return a status or a body to answer with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.intercept = lambda model, texts: None
        self.embedded = []  # models and texts

    def handle_error(self, *_):
        """A router that is killed hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, texts = request["model"], request["input"]
        answer = self.server.intercept(model, texts)
        if (self.path, self.headers["Authorization"]) != ("/v1/embeddings", f"Bearer {KEY}"):
            answer = 401
        if answer is None:
            self.server.embedded += [(model, text) for text in texts]
            rows = [{"index": i, "embedding": vector_of(model, x)} for i, x in enumerate(texts)]
            answer = {"data": rows[::-1]}
        body = json.dumps(answer).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
