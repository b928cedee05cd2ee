"""Action objectives: each turns a context vector into a loss, and into a chunk of actions."""
