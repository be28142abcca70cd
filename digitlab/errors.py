"""The one error that users see, and the parts of its messages. No password gets into it."""

import os
import re
import shlex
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


def unreadable(name: object, error: Exception) -> DigitlabError:
    """Libraries have errors of their own for bad input. One of Python's may be a fault of code."""
    is_pythons = type(error).__module__ == "builtins"
    if is_pythons and not isinstance(error, OSError | EOFError | ValueError | SyntaxError):
        return DigitlabError(
            f"digitlab failed while reading {name} ({type(error).__name__}: {first_line(error)}). "
            "The file may be sound: upgrade the libraries, or report this"
        )
    return DigitlabError(f"{name} is cut short or damaged: {first_line(error)}")


def command_line(*words: str) -> str:
    """As this system's shell takes it."""
    if os.name != "nt":
        return shlex.join(words)
    return " ".join(x if re.fullmatch(r"[\w./:\\=-]+", x) else f'"{x}"' for x in words)
