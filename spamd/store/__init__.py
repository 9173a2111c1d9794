"""The SQL tables and their queries, on SQLite and Postgres."""
