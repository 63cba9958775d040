"""LaTeX for any engine. A table needs only booktabs, graphicx and the T1 encoding."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate

from dashboards.blocks import Block, Figure, Fold, Listing, Report, Row, Strong, Table, Text, printable

_PREAMBLE = r"""\documentclass{article}
\ifdefined\Umathcode\else\usepackage[T1]{fontenc}\usepackage{lmodern}\fi
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,float,graphicx}
\floatplacement{table}{H}\floatplacement{figure}{H}
\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedbottom
"""
_WORDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar"}
_WORDS |= {'"': "quotedbl", "`": "asciigrave", "'": "quotesingle", "–": "endash", "—": "emdash", "…": "ellipsis"}
_WORDS |= {"°": "degree", "µ": "mu", "€": "euro", "£": "sterling", "²": "twosuperior", "³": "threesuperior"}
_MATH = {"±": r"\pm", "−": "-", "→": r"\rightarrow", "×": r"\times", "≤": r"\leq", "≥": r"\geq", "·": r"\cdot"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_GREEK += " omega"
_MATH |= {letter: f"\\{name}" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True)}
_MATH |= {letter.upper(): _MATH[letter].title() for letter in "γδθλξπσφψω"}
_MATH |= {digit: f"_{number}" for number, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_ESCAPES = (
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    # Braces keep `--` from becoming a dash, and `[` or `*` at the start of a row from joining the `\\` before it.
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {"-": "-{}", ",": ",{}"}
    | {mark: f"\\text{word}{{}}" for mark, word in _WORDS.items()}
    | {mark: f"\\ensuremath{{{formula}}}" for mark, formula in _MATH.items()}
)
_ROWS_A_PAGE = 42


def latex(report: Report) -> str:
    sections = (f"\\section{{{escaped(title)}}}\n{_blocks(blocks)}" for title, blocks in report.sections.items())
    title = f"{{\\LARGE {escaped(report.title)}\\par}}\n\n"
    return f"{_PREAMBLE}\\begin{{document}}\n{title}{_blocks(report.opening)}{''.join(sections)}\\end{{document}}\n"


def latex_table(table: Table) -> str:
    """A float for each page's worth of rows."""
    lines = list(_body(table))
    ends = [0, *accumulate(span for _, span in table.groups)]
    groups = " & ".join(f"\\multicolumn{{{span}}}{{c}}{{{escaped(title)}}}" for title, span in table.groups)
    rules = "".join(
        f"\\cmidrule(lr){{{ends[at] + 1}-{ends[at + 1]}}}" for at, each in enumerate(table.groups) if each[0]
    )
    head = [*([f"{groups} \\\\", rules] if groups else []), _row(table.header), r"\midrule"]
    columns, floats = "l" * table.labels + "r" * (len(table.header) - table.labels), []
    for at in range(0, len(lines), _ROWS_A_PAGE):
        caption = "Continued." if at else f"{escaped(table.caption)}\\label{{tab:{table.name}}}"
        rows = "\n".join([*head, "\n".join(lines[at : at + _ROWS_A_PAGE]).removeprefix("\\midrule\n")])
        floats.append(
            f"\\begin{{table}}\n\\centering\\small\n\\caption[]{{{caption}}}\n\\smallskip\n"
            "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{rows}\n\\bottomrule\n\\end{{tabular}}}}\n\\end{{table}}\n"
        )
    return "".join(floats)


def escaped(text: str) -> str:
    found = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    found = found.replace(",{} ", ", ").replace("\\textquotesingle{}s ", "'s ")
    return f"\\textbf{{{found}}}" if isinstance(text, Strong) else found


def _character(character: str) -> str:
    is_accented = character < "ƀ" and unicodedata.normalize("NFD", character)[0].isascii()
    if character in _ESCAPES or is_accented or character in "ßæÆøØœŒłŁðÐþÞ‘’“”":
        return _ESCAPES.get(character, character)
    # pdfLaTeX would stop at it, so it gets the character's number.
    return f"\\ifdefined\\Umathcode {character}\\else{{[}}U+{ord(character):04X}{{]}}\\fi{{}}"


def _body(table: Table) -> Iterator[str]:
    for title, rows in table.parts.items():
        heading = f"\\multicolumn{{{len(table.header)}}}{{l}}{{\\emph{{{escaped(title)}}}}} \\\\\n" if title else ""
        yield from (f"\\midrule\n{heading}" * (not at) + _row(row) for at, row in enumerate(rows))


def _row(cells: Row) -> str:
    return " & ".join(map(escaped, cells)) + r" \\"


def _blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_block(block)}\n\n" for block in blocks)


def _block(block: Block) -> str:
    match block:
        case Text(text, is_warning):
            return "\\textbf{Warning.} " * is_warning + escaped(text)
        case Listing(text):
            lines = ("~" * (len(line) - len(line.lstrip())) + escaped(line.lstrip()) for line in text.splitlines())
            body = "".join(f"\\mbox{{}}{line}\\par\n" for line in lines)
            return f"{{\\ttfamily\\footnotesize\\raggedright\\setlength{{\\parskip}}{{0pt}}\n{body}}}"
        case Fold(title, blocks):
            return f"\\subsection*{{{escaped(title)}}}\n{_blocks(blocks)}"
        case Figure(name, caption):
            width, height = (0.7, 0.38) if block.is_narrow else (1, 0.8)
            size = f"width={width}\\linewidth,height={height}\\textheight"
            return (
                f"\\begin{{figure}}\n\\centering\n\\includegraphics[{size},keepaspectratio]{{figures/{name}.pdf}}\n"
                f"\\caption[]{{{escaped(caption)}\\label{{fig:{name}}}}}\n\\end{{figure}}"
            )
    return f"\\input{{tables/{block.name}.tex}}"
