"""A table as LaTeX, in which every cell stays text."""

import pandas as pd

_ROWS_ON_A_PAGE = 40
_SHRINK = (
    r"\def\shrunk{}\ifdefined\resizebox"
    r"\def\shrunk{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}}\fi"
)
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # LaTeX would read a row's leading `[` or `*` as an option of the `\\` before it.
        "[": "{[}",
        "*": "{*}",
        "–": "--",
        "−": "$-$",
        "′": "$'$",
        "α": r"$\alpha$",
    }
)


def escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def latex_table(table: pd.DataFrame, caption: str, digits: int = 3) -> str:
    """A `table` environment for the booktabs package. With graphicx too, a wide one shrinks."""
    numeric = map(pd.api.types.is_numeric_dtype, table.dtypes)
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    header, *rows = (
        " & ".join(escape(cell_text(cell, digits)) for cell in row) + r" \\"
        for row in (table.columns, *table.itertuples(index=False))
    )
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}",
        *([r"\scriptsize"] if len(rows) > _ROWS_ON_A_PAGE else []),
        _SHRINK,
        rf"\shrunk{{\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def cell_text(cell: object, digits: int = 3) -> str:
    if pd.isna(cell):
        return "–"
    if pd.api.types.is_bool(cell):
        return "yes" if cell else "no"
    return f"{cell:.{digits}f}" if pd.api.types.is_float(cell) else str(cell)
