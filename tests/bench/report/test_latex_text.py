import pytest

from bench.report.latex_text import check_math, escape_latex
from datamodules.common.errors import InputError


def test_escape_latex_escapes_special_characters():
    expected = r"a\_b\&c\textless{}d\textgreater{} 5\% -{}- \$x\$"
    assert escape_latex("a_b&c<d> 5% -- $x$") == expected


def test_escape_latex_keeps_math_and_escapes_surrounding_text():
    text = r"a_b $\alpha_{1}$ & $\$$ for \$5"
    check_math(text)
    assert escape_latex(text, has_math=True) == r"a\_b $\alpha_{1}$ \& $\$$ for \$5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("costs $5", "unpaired"),
        ("$$x$$", "unpaired"),
        ("$x_{1$", "unbalanced"),
        ("$}x{$", "unbalanced"),
        ("$5%$", "has % in"),
        ("$Δ$", "non-ASCII"),
    ],
)
def test_check_math_rejects_invalid_span(text, message):
    with pytest.raises(InputError, match=message):
        check_math(text)
