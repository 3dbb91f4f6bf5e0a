"""Text from the data, made safe to print."""


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that they cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """The same for text that has been laid out in lines."""
    return "\n".join(map(printable, text.split("\n")))
