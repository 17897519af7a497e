"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Return the text as one line, with a space for each control character."""
    return "".join(character if character.isprintable() else " " for character in text)
