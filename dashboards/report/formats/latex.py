"""This module writes a report as LaTeX for any engine. A table needs only booktabs, graphicx and the T1 encoding."""

import unicodedata
from collections.abc import Iterable, Sequence

from dashboards.blocks import (
    Block,
    ColumnGroup,
    Figure,
    Fold,
    Link,
    Listing,
    Report,
    Row,
    Strong,
    Table,
    Text,
    make_printable,
)

_PREAMBLE = r"""\documentclass{article}
\ifdefined\Umathcode\else\usepackage[T1]{fontenc}\usepackage{lmodern}\fi
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,float,graphicx}
\floatplacement{table}{H}\floatplacement{figure}{H}
\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedbottom
"""
_TEXT_SYMBOLS = {
    "\\": "backslash",
    "^": "asciicircum",
    "~": "asciitilde",
    "<": "less",
    ">": "greater",
    "|": "bar",
    '"': "quotedbl",
    "`": "asciigrave",
    "'": "quotesingle",
    "–": "endash",
    "—": "emdash",
    "…": "ellipsis",
    "†": "dagger",
    "‡": "daggerdbl",
    "°": "degree",
    "µ": "mu",
    "€": "euro",
    "£": "sterling",
    "²": "twosuperior",
    "³": "threesuperior",
}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega"
)
_SMALL_GREEK = {
    letter: f"\\{name}" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK_NAMES.split(), strict=True)
}
_MATH_SYMBOLS = (
    {"±": r"\pm", "−": "-", "→": r"\rightarrow", "×": r"\times", "≤": r"\leq", "≥": r"\geq", "·": r"\cdot"}
    | _SMALL_GREEK
    | {letter.upper(): _SMALL_GREEK[letter].title() for letter in "γδθλξπσφψω"}
    | {subscript: f"_{digit}" for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_ESCAPES = (
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    # Braces keep `[` or `*` at the start of a row from joining the `\\` before it.
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    # Braces keep `--` and `,,` from becoming ligatures.
    | {"-": "-{}", ",": ",{}"}
    | {mark: f"\\text{name}{{}}" for mark, name in _TEXT_SYMBOLS.items()}
    | {mark: f"\\ensuremath{{{formula}}}" for mark, formula in _MATH_SYMBOLS.items()}
)
# Every engine can set the accented letters before this character, and the other characters listed here.
_END_OF_LATIN_EXTENDED_A = "ƀ"
_OTHER_SAFE_CHARACTERS = "ßæÆøØœŒłŁðÐþÞ‘’“”"
_ROWS_PER_PAGE = 42
_NARROW_FIGURE_SIZE = r"width=0.7\linewidth,height=0.38\textheight"
_WIDE_FIGURE_SIZE = r"width=1\linewidth,height=0.8\textheight"


def format_latex(report: Report) -> str:
    """Return a whole document, which reads its tables and figures from the folders `tables` and `figures`."""
    body = f"{{\\LARGE {escape_latex(report.title)}\\par}}\n\n{_format_blocks(report.opening)}"
    for heading, blocks in report.sections.items():
        body += f"\\section{{{escape_latex(heading)}}}\n{_format_blocks(blocks)}"
    return f"{_PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}\n"


def format_latex_table(table: Table) -> str:
    """Return a table as one float for each page of rows. A float that is too wide shrinks to fit."""
    rows = _format_body_rows(table)
    head = "\n".join([*_format_column_groups(table.column_groups), _format_row(table.header), r"\midrule"])
    alignments = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    floats = []
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        caption = f"{escape_latex(table.caption)}\\label{{tab:{table.name}}}" if start == 0 else "Continued."
        # The head already ends in a rule.
        body = "\n".join(rows[start : start + _ROWS_PER_PAGE]).removeprefix("\\midrule\n")
        floats.append(
            f"\\begin{{table}}\n\\centering\\small\n\\caption[]{{{caption}}}\n\\smallskip\n"
            "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
            f"\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{head}\n{body}\n\\bottomrule\n"
            "\\end{tabular}}\n\\end{table}\n"
        )
    return "".join(floats)


def escape_latex(text: str) -> str:
    """Return LaTeX that prints the text as it is, in bold if it is a `Strong`."""
    composed = unicodedata.normalize("NFC", make_printable(text))
    escaped = "".join(map(_escape_character, composed))
    # The commas and possessives of ordinary prose need no protection.
    escaped = escaped.replace(",{} ", ", ").replace("\\textquotesingle{}s ", "'s ")
    return f"\\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    has_ascii_base = unicodedata.normalize("NFD", character)[0].isascii()
    if (has_ascii_base and character < _END_OF_LATIN_EXTENDED_A) or character in _OTHER_SAFE_CHARACTERS:
        return character
    # pdfLaTeX would stop at this character, so it prints the code point instead.
    return f"\\ifdefined\\Umathcode {character}\\else{{[}}U+{ord(character):04X}{{]}}\\fi{{}}"


def _format_column_groups(groups: Sequence[ColumnGroup]) -> list[str]:
    """Return the line of the groups' titles and the line of the rules under them, or no lines without groups."""
    if not groups:
        return []
    titles = []
    rules = []
    columns_before = 0
    for group in groups:
        titles.append(f"\\multicolumn{{{group.width}}}{{c}}{{{escape_latex(group.title)}}}")
        if group.title:
            rules.append(f"\\cmidrule(lr){{{columns_before + 1}-{columns_before + group.width}}}")
        columns_before += group.width
    return [" & ".join(titles) + r" \\", "".join(rules)]


def _format_body_rows(table: Table) -> list[str]:
    """Return a text for each row. The first row of a part includes the rule and the subheading above it."""
    lines = []
    for title, rows in table.parts.items():
        above = "\\midrule\n"
        if title:
            above += f"\\multicolumn{{{len(table.header)}}}{{l}}{{\\emph{{{escape_latex(title)}}}}} \\\\\n"
        for row in rows:
            lines.append(above + _format_row(row))
            above = ""
    return lines


def _format_row(row: Row) -> str:
    return " & ".join(map(escape_latex, row)) + r" \\"


def _format_blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_format_block(block)}\n\n" for block in blocks)


def _format_block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return f"\\textbf{{Warning.}} {escape_latex(text)}" if is_warning else escape_latex(text)
        case Link(text, heading):
            return escape_latex(f"{text} (Section: {heading}.)")
        case Listing(text):
            lines = "".join(map(_format_listing_line, text.splitlines()))
            return f"{{\\ttfamily\\footnotesize\\raggedright\\setlength{{\\parskip}}{{0pt}}\n{lines}}}"
        case Fold(title, contents):
            return f"\\subsection*{{{escape_latex(title)}}}\n{_format_blocks(contents)}"
        case Figure(name, caption):
            size = _NARROW_FIGURE_SIZE if block.is_narrow else _WIDE_FIGURE_SIZE
            return (
                f"\\begin{{figure}}\n\\centering\n\\includegraphics[{size},keepaspectratio]{{figures/{name}.pdf}}\n"
                f"\\caption[]{{{escape_latex(caption)}\\label{{fig:{name}}}}}\n\\end{{figure}}"
            )
        case Table(name):
            return f"\\input{{tables/{name}.tex}}"


def _format_listing_line(line: str) -> str:
    content = line.lstrip()
    indent = "~" * (len(line) - len(content))
    return f"\\mbox{{}}{indent}{escape_latex(content)}\\par\n"
