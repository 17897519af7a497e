"""Users' text made safe to show, and small pieces of wording."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Return the text as one line, with a space for each control character."""
    return "".join(character if character.isprintable() else " " for character in text)


MOST_NAMED = 5


def some(names: Sequence[str], count: int | None = None) -> str:
    """List the first few of `count` names."""
    more = (count or len(names)) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
