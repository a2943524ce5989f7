"""Where records and actions are kept: SQLite for one server, Redis for several."""
