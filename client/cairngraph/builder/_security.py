"""A short list of things that generated code should not hold. It is a lint, and not an audit."""

import ast
import re
from collections.abc import Iterator
from typing import Final

_SECRETS: Final = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----|\bAKIA[0-9A-Z]{16}\b|\bgh[pos]_\w{36}\b"
    r"|\bsk-(?:ant-|proj-)?[A-Za-z0-9]{32}"
)
_JAVASCRIPT: Final = {
    re.compile(r"(?<![\w.$])eval\(|\bnew Function\("): "runs text as code",
    re.compile(r"\bexecSync\(|\bshell: *true\b"): "runs a command through a shell",
    re.compile(r"\brejectUnauthorized: *false\b"): "turns off the check of certificates",
}
_PYTHON_CALLS: Final = {
    **dict.fromkeys(("eval", "exec"), "runs text as code"),
    **dict.fromkeys(("os.system", "os.popen"), "runs a command through a shell"),
    **dict.fromkeys(("pickle.load", "pickle.loads"), "loads data that can run code"),
    "ssl._create_unverified_context": "turns off the check of certificates",
    "tempfile.mktemp": "names a temporary file that another process can take",
}


def in_any_file(text: str) -> Iterator[str]:
    for found in _SECRETS.finditer(text):
        yield f"line {_line(found)} holds what looks like a secret key"


def in_javascript(text: str) -> Iterator[str]:
    for pattern, fault in _JAVASCRIPT.items():
        for found in pattern.finditer(text):
            yield f"line {_line(found)} {fault}"


def in_python(tree: ast.AST) -> Iterator[str]:
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for call in ast.walk(tree):
        if not isinstance(call, ast.Call):
            continue
        match call.func:
            case ast.Name(name):
                name = imported.get(name, name)
            case ast.Attribute(ast.Name(module), function):
                name = f"{module}.{function}"
            case _:
                name = ""
        if name in _PYTHON_CALLS:
            yield f"line {call.lineno} {_PYTHON_CALLS[name]}, with {name}"
        for keyword in call.keywords:
            match keyword:
                case ast.keyword("shell", ast.Constant(True)):
                    yield f"line {call.lineno} runs a command through a shell"


def _line(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
