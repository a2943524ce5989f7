"""Where records and actions are kept: SQLite for one server, PostgreSQL or Redis for several."""
