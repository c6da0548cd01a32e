"""Escaping of user-supplied text for the terminal, Markdown and LaTeX."""

import re
import unicodedata

_LATEX_SPECIAL_CHARACTERS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, "[" or "*" would be parsed as an argument of the preceding "\\".
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}
_LATEX_MATH_COMMANDS = {
    "αβγδεζηθικλμνξπρστυφχψω": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega",
    "ΓΔΘΛΞΠΣΦΨΩ≤≥≈≠": "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq approx neq",
}
"""Symbols that are common in variable names, and that pdfLaTeX supports only in math mode."""
_LATEX_REPLACEMENTS = _LATEX_SPECIAL_CHARACTERS | {
    symbol: f"$\\{command}$"
    for symbols, commands in _LATEX_MATH_COMMANDS.items()
    for symbol, command in zip(symbols, commands.split(), strict=True)
}
_PDFLATEX_SYMBOLS = "ßæÆœŒøØłŁ¡¿±°µ·÷²³§£€©…\u00d7\u2013\u2014\u2018\u2019\u201c\u201d"
_PDFLATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
"""With the symbols above, what pdfLaTeX sets in its default font encoding, on letters below U+0180."""


def escape_unprintable(text: str) -> str:
    """Replace unprintable characters with backslash escapes, so that `text` cannot control the terminal."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def escape_unencodable(text: str, encoding: str) -> str:
    """Replace the characters that `encoding` cannot represent with backslash escapes."""
    return text.encode(encoding, "backslashreplace").decode(encoding)


def escape_markdown(text: str) -> str:
    """Escape inline markup, table delimiters and autolinks."""
    return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", escape_unprintable(text))


def escape_latex(text: str) -> str:
    """Escape special characters, and set Greek letters and "2^k" values in math mode."""
    text = "".join(map(_escape_latex_character, escape_unprintable(text)))
    text = re.sub(r"(?<!\S)2\\textasciicircum\{\}(-?\d+)(?=,|$)", r"$2^{\1}$", text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", text)  # Break the "--" and ",," ligatures.


def _escape_latex_character(character: str) -> str:
    """A character that would stop pdfLaTeX is set as its code point there, and as itself by LuaLaTeX."""
    if character in _LATEX_REPLACEMENTS:
        return _LATEX_REPLACEMENTS[character]
    accents = unicodedata.normalize("NFD", character)[1:]
    is_accented_letter = character < "\u0180" and len(accents) == 1 and accents in _PDFLATEX_ACCENTS
    if character.isascii() or is_accented_letter or character in _PDFLATEX_SYMBOLS:
        return character
    return rf"{{\ifdefined\Umathchar {character}\else (U+{ord(character):04X})\fi}}"
