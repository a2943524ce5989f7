import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def snapshot(request):
    """Copies a server's store with the database's own tools. Returns what puts that copy back, or elsewhere."""

    def copy_file(source, target):
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other)

    async def snapshot(server):
        if "redis" in server.config:
            redis = request.getfixturevalue("shared_redis")
            keys = redis.dump(server.config["redis"]["prefix"])
            return lambda to=server: redis.replace(to.config["redis"]["prefix"], keys)
        if "postgres" not in server.config:
            copy_file(server.folder / "gateway.db", copy := server.folder / "copy.db")
            return lambda to=server: copy_file(copy, to.folder / "gateway.db")
        postgres, schema = request.getfixturevalue("shared_postgres"), server.config["postgres"]["schema"]
        dump = postgres.dump(schema)

        def put(to=server):
            name = to.config["postgres"]["schema"]
            postgres.sql(f"BEGIN; DROP SCHEMA IF EXISTS {name} CASCADE; {dump.replace(schema, name)}; COMMIT")

        return put

    return snapshot
