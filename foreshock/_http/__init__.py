"""One bounded HTTP exchange, and the rules for reading it. Knows nothing of deposits."""
