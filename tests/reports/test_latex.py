import numpy as np
import pandas as pd

from thompsonlab.reports.latex import escaped, tabular


def test_a_table_has_the_reports_numbers_and_no_empty_column():
    frame = pd.DataFrame(
        {"arm": ["[a]", "*b_1"], "± se": [-0.012345, np.nan], "none": np.nan, "n": [1, 12345]}
    )
    assert tabular(frame).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"arm & $\pm$ se & n \\",
        r"\midrule",
        r"{[}a] & $-$0.0123 & 1 \\",
        r"{*}b\_1 & -- & 12,345 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_users_text_stays_text():
    assert escaped("\\input{x}\n\n50% & $5 #1") == r"\textbackslash{}input\{x\}  50\% \& \$5 \#1"
    assert escaped("^^5c<~") == r"\textasciicircum{}" * 2 + r"5c\textless{}\textasciitilde{}"
    assert escaped("pg-ts-1 a--b (-2)") == "pg-ts-1 a-{}-b ($-$2)"
