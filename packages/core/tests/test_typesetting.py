import shutil
import subprocess

import pytest

from hedgerow._lab.typesetting import latex_table, latex_text

# Each was compiled with pdfLaTeX and LuaLaTeX, and read back from the page.
NAMES = {
    "a_b 5% R&D #1 $2 {x}": r"a\_b 5\% R\&D \#1 \$2 \{x\}",
    "x^2 ~y \\z": r"x\textasciicircum{}2 \textasciitilde{}y \textbackslash{}z",
    "[wide]": "{[}wide{]}",
    "*best": "{*}best",
    "<a|b>": r"\textless{}a\textbar{}b\textgreater{}",
    "--set a---b, 1–2": r"-\/-set a-\/-\/-b, 1--2",
    "f'' a,,b ?`": r"f'\/' a,\/,b ?\textasciigrave{}",
    "Größe Łódź ąð": "Größe Łódź ąð",
    "cafe\N{COMBINING ACUTE ACCENT}": "café",
    "τ=0.25 λ≥1 Δt≈−2 Ω": r"$\tau$=0.25 $\lambda$$\geq$1 $\Delta$t$\approx$$-$2 $\Omega$",
    "0≤ε≠∞": r"0$\leq$$\varepsilon$$\neq$$\infty$",
    "1 ± 2 ×3†": r"1 $\pm$ 2 $\times$3\dag{}",
}


@pytest.mark.parametrize(("name", "latex"), NAMES.items())
def test_a_name_stays_text_in_latex(name, latex):
    assert latex_text(name) == latex


def test_words_of_other_scripts_are_left_to_the_documents_font():
    assert latex_text("μοντέλο модель 模型") == "μοντέλο модель 模型"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_table_compiles_with_the_packages_that_the_manual_names(tmp_path):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True, check=False).returncode:
        pytest.skip("needs booktabs")
    table = latex_table([["model", "again"], *([name, name] for name in NAMES)])
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs}"
    (tmp_path / "page.tex").write_text(rf"{preamble}\begin{{document}}{table}\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "page.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert compiled.returncode == 0, compiled.stdout.decode(errors="replace")
