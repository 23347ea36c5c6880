"""The colors, markers and Matplotlib settings of all figures."""

from matplotlib.figure import Figure

# Okabe & Ito's colorblind-safe palette. Each color also has a distinct marker.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^Dv<"
RC_PARAMS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "savefig.dpi": 200,
}


def create_figure(width: float, height: float) -> Figure:
    """`width` and `height` are in inches."""
    return Figure((width, height), layout="constrained")
