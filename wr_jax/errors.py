"""The one exception that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Data or settings that cannot give a result. The message names the place and the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likely one, or else all of them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def gist(error: Exception) -> str:
    """A library's error, short enough to end a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120]
