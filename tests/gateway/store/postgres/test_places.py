"""Which URLs lead to the same store, so that a copy is told from its original."""

import pytest

from gateway.store.postgres.url import database_of


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("postgresql://u:p@db/gw", "postgres://v:q@DB:5432/gw?sslmode=require", True),
        ("postgresql:///gw?host=/cloudsql/prod", "postgresql:///gw?host=/cloudsql/staging", False),
        ("postgresql://db/gw", "postgresql://db/gw?port=5433", False),
        ("postgresql://prod@db", "postgresql://staging@db", False),
    ],
)
def test_a_place_is_a_host_a_port_and_a_database(one, other, is_same):
    assert (database_of(one) == database_of(other)) == is_same
