"""The one error that users see."""

import re

_PASSWORD = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|(password=)[^&\s]*", re.IGNORECASE)


class DigitlabError(ValueError):
    """A mistake that the user can put right. The message names the value and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a message."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
