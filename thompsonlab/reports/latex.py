"""A table as LaTeX, in which every text stays text."""

import re

import pandas as pd

from thompsonlab.reports.page import number, without_empty_columns

ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "*": "{*}"},  # which the end of the row above would take as its argument
    # The reports' own symbols, some of which pdfLaTeX lacks in text.
    **{"±": r"$\pm$", "×": r"$\times$", "µ": r"$\mu$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$"},
    "–": "--",
}
MINUS = re.compile(r"(?<![^ (])-(?=\d)")  # a hyphen that starts a number


def tabular(frame: pd.DataFrame) -> str:
    """A `tabular` with the rules of booktabs, and the numbers and columns that a report shows."""
    frame = without_empty_columns(frame)
    alignments = "".join("r" if kind.kind in "fiu" else "l" for kind in frame.dtypes)
    head, *rows = (
        " & ".join(escaped(number(cell)) for cell in row) + r" \\"
        for row in (frame.columns, *frame.itertuples(index=False))
    )
    body = [r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignments}}}", *body, r"\end{tabular}", ""])


def escaped(text: str) -> str:
    """The text on one line, with nothing that LaTeX would read as a command or a ligature."""
    line = MINUS.sub("−", "".join(each if each.isprintable() else " " for each in text))
    parts = re.split(r"(?<=-)(?=-)|(?<=[!?])(?=`)", line)
    return "{}".join(part.translate(str.maketrans(ESCAPES)) for part in parts)
