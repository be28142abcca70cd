import pytest
from hypothesis import given
from hypothesis import strategies as st

from digitlab import DigitlabError
from digitlab.errors import address_error


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hush@localhost/db",
        "http://me:hush@hush:hush/hush@localhost:5000",
        "postgresql://localhost/db?user=me&password=hush&sslmode=disable",
        "http://me@uni.edu:hush@localhost",
        "http://hush@localhost:5000/path",
        "http://me:hush and hush@localhost",
        "me:hush@localhost:5000",
    ],
)
def test_passwords_never_reach_a_message(address):
    message = str(DigitlabError(f"no answer from {address} today"))
    assert "hush" not in message
    assert "localhost" in message


@pytest.mark.parametrize(
    "text",
    [
        "http://host:5000 has no models:/mnist@champion",
        "tcp://head:8786, so write to me@uni.edu",
        r"C:\lab\mine.py@0123abcd and mine.py@0123abcd: gone",
    ],
)
def test_other_text_is_left_alone(text):
    assert str(DigitlabError(text)) == text


@given(st.text("ab1 /@:#?%&é", min_size=1, max_size=8))
def test_a_known_address_hides_a_password_of_any_shape(part):
    address = f"postgresql://me:{part}hush{part}@localhost/db"
    assert "hush" not in str(address_error(address, f"{address} failed"))
