"""Text from the data, made safe to print and measured."""

import unicodedata


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that they cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """The same for text that has been laid out in lines."""
    return "\n".join(map(printable, text.split("\n")))


def text_width(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in text if not unicodedata.combining(c))


def shortened(text: str, width: int) -> str:
    """Text cut in the middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2 - 1]}...{text[2 - width // 2 :]}"
