"""Keeps job names, user names and BMC strings from acting on a terminal or a log."""


def printable(text: str) -> str:
    """Spell out control characters, line breaks and direction marks, such as ESC as `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
