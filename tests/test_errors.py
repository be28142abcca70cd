import pytest

from digitlab import DigitlabError


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hush@localhost/db",
        "http://me:hush@hush:hush/hush@localhost:5000",
        "postgresql://localhost/db?user=me&password=hush&sslmode=disable",
    ],
)
def test_passwords_never_reach_a_message(address):
    message = str(DigitlabError(f"no answer from {address} today"))
    assert "hush" not in message
    assert "localhost" in message
