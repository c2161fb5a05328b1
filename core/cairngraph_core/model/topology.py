"""What a page of a subgraph's shape says of each node."""

from typing import Final

# The label of what a question leaves behind. Such nodes join communities and never shape them, so
# the communities are the same, and need no computing, however many questions are asked.
INFERENCE: Final = "Inference"

# Flags. A node that has none is on another server, and is listed because edges may lead to it.
MEMBER: Final = 1
LINKABLE: Final = 2  # its edges count
FOLLOWER: Final = 4  # it is an INFERENCE
