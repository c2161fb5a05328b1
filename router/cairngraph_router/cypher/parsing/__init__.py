"""Text to syntax tree, by recursive descent with no backtracking.

No word is reserved: a word is a keyword only where the grammar has room for that keyword.
"""

from cairngraph_router.cypher.parsing.statements import parse

__all__ = ["parse"]
