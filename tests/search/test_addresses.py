import pytest

from runner.search.addresses import without_password


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("postgresql://me:a%40b@host:5432/db", "postgresql://me@host:5432/db"),
        ("postgresql://me:a@b/c:d@host/db", "postgresql://me@host/db"),
        ("postgresql://host/db?password=a&sslmode=require", "postgresql://host/db?sslmode=require"),
        ("postgresql://me@host:5432/db?sslpassword=a", "postgresql://me@host:5432/db"),
        ("postgresql://me@host:5432/db", "postgresql://me@host:5432/db"),
    ],
)
def test_an_address_loses_its_password_and_nothing_else(address, expected):
    assert without_password(address) == expected
