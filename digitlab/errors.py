"""The one error that users see. No password gets into it."""

import re
from urllib.parse import unquote

_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^/:\s]*:)(?!\d+[,.:;)]?[\s/])(?:(?!\s\S*:/).)*(?=@)",  # user:password@
        r"(://)[^/:\s]+(?=@[^/:\s@]*(?:[/\s]|:\d+(?:[/\s,.:]|$)|$))",  # token@
        r"((?:^|[\s'\"(])[^/:\s]+:)(?![/\\\s])\S+(?=@\S)",  # user:password@ with no scheme
        r"((?:password|pwd|token)=)[^&\s]*",
    )
]


class DigitlabError(ValueError):
    """A mistake that the user can put right. The message names the value and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(text: str, address: str = "") -> str:
    """Hide what looks like a password, and the one in `address` whatever it looks like."""
    login = address.split("://", 1)[-1].rpartition("@")[0]
    if secret := login.split(":", 1)[-1]:
        # A library that can't parse an address quotes a piece of it.
        pieces = [secret, unquote(secret), *filter(None, re.split(r"[/?#@:\s]", secret))]
        text = re.sub(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, pieces))})(?![^\W_])", "***", text)
    for pattern in _SECRETS:
        text = pattern.sub(r"\1***", text)
    return text


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a message."""
    line = without_passwords(str(error).strip().partition("\n")[0])
    return line[:300] or type(error).__name__


def address_error(address: str, message: str) -> DigitlabError:
    """An error whose message may quote an address that the user gave."""
    return DigitlabError(without_passwords(message, address))
