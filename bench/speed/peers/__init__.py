"""Programs that run in a peer's own environment, which has no psycopg."""
