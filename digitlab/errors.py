"""The one error that users see."""


class DigitlabError(ValueError):
    """A mistake that the user can put right. The message names the value and the remedy."""
