"""One agent for many processes, kept in SQLite or PostgreSQL."""
