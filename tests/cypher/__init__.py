"""What the TCK does not cover: the rest of the language, transactions, size and limits."""
