"""The fixed matrix of studies."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from typing import Any

from bench.core.baselines import build_molecule_study, build_node_study
from bench.core.search_results import load_searches
from bench.core.study import Claim, Column, Measurement, Row, Study
from datamodules.catalog import DATASETS, MOTIFS
from models.catalog import MAIN_MODELS, MODELS


def make_row(
    model: str, label: str = "", x: float | None = None, series: str = "", **settings: Any
) -> Row:
    return Row(label or MODELS[model].label, MODELS[model], (settings,), x, series)


def make_columns(datasets: Iterable[str], *splits: str) -> list[Column]:
    """Build a column for each data set and each of `splits`, or for its default split."""
    return [
        Column(
            f"{dataset.label} ({split})" if split else dataset.label,
            dataset,
            dataset.resolve_split(split),
        )
        for dataset in map(DATASETS.__getitem__, datasets)
        for split in splits or ("",)
    ]


def extend_seeds(columns: Iterable[Column], seed_count: int) -> list[Column]:
    return [replace(column, seed_count=seed_count, previous=column) for column in columns]


def cross_validate(columns: Iterable[Column], split: str = "kfold") -> list[Column]:
    """Replace the split of each of `columns` with folds, in its label too."""
    return [
        replace(c, label=c.label.replace(f"({c.split})", f"({split})"), split=split, previous=c)
        for c in columns
    ]


def make_citation_columns(*splits: str) -> list[Column]:
    return extend_seeds(make_columns(CITATION_DATASETS, *splits), CITATION_SEED_COUNT)


MAIN_ROWS = [make_row(model) for model in MAIN_MODELS]
CITATION_DATASETS = ("cora", "citeseer")
CITATION_SEED_COUNT, MOTIF_SEED_COUNT = 30, 10
MOLECULE_COLUMNS = cross_validate(make_columns(["tox21", "freesolv", "lipophilicity", "esol"]))
MOTIF_COLUMNS = extend_seeds(make_columns(f"motif-{motif}" for motif in MOTIFS), MOTIF_SEED_COUNT)
TU_COLUMNS = make_columns(["mutag", "proteins", "enzymes", "imdb-binary"])
(CORA_COLUMN,) = make_columns(["cora"], "sparse")
(RNA_COLUMN,) = make_columns(["openvaccine"])
PRIVATE_RNA_COLUMN = replace(RNA_COLUMN, label="OpenVaccine (private)", subset="private")
BOND_CHANNELS = ("atom-pair", "bond-order", "aromaticity", "conjugation", "ring")
SAGE_ROWS = {
    aggregator: make_row("sage-gru", f"GraphSAGE ({aggregator}) + BiGRU", aggregator=aggregator)
    for aggregator in ("mean", "conv", "pooling", "lstm")
}
STRONG_ROW = make_row("strong")
RNA_ROWS = [
    *MAIN_ROWS,
    *SAGE_ROWS.values(),
    make_row("sage-gru", "BiGRU alone", aggregator=None),
    STRONG_ROW,
]
RECONSTRUCTION_NOTE = "EGCN's equations are our reconstruction from its paper's prose."
STRONG_NOTE = "The strong default is our own model, and from no paper."

EGCN_PAPER = "Yang et al. 2022, tested on our reconstruction of EGCN"
RWNN_PAPER = "Nikolentzos & Vazirgiannis 2020"
EGCN_PAIRS = [("EGCN", "GCN"), ("EGCN", "GAT")]
# The papers give no ranges. These two were fixed before the matrix was run.
SMALL_GAIN, COMPETITIVE_MARGIN = 0.01, 0.03

_STUDIES = (
    Study(
        "overview",
        "The six main models on every kind of data",
        MAIN_ROWS,
        [
            *make_citation_columns("sparse"),
            *MOLECULE_COLUMNS,
            *MOTIF_COLUMNS,
            PRIVATE_RNA_COLUMN,
        ],
        notes=[RECONSTRUCTION_NOTE],
        control="GCN",
    ),
    Study(
        "citation",
        "Node classification on citation graphs (Yang et al., table 3)",
        [*MAIN_ROWS[:4], make_row("egnn", "EGNN(A)", form="A"), *MAIN_ROWS[4:], make_row("mlp")],
        make_citation_columns("sparse", "dense"),
        notes=[RECONSTRUCTION_NOTE],
        claims=[Claim("EGCN beats GCN and GAT on citation graphs", EGCN_PAPER, EGCN_PAIRS)],
        control="GCN",
    ),
    Study(
        "citation-ablation",
        "EGCN's denoising (N) and edge channels (M) (Yang et al., table 4)",
        [
            make_row("gcn"),
            make_row("egcn", "EGCN (N)", channels=()),
            make_row("egcn", "EGCN (M)", keep=1),
            make_row("egcn", "EGCN (MN)"),
            make_row("egcn", "EGCN (M), edge weights frozen", keep=1, learn_edges=False),
        ],
        make_citation_columns("sparse", "dense"),
        notes=[RECONSTRUCTION_NOTE, "The frozen row has the width of (M) and the operator of GCN."],
        claims=[
            Claim("Denoising helps clearly on citation graphs", EGCN_PAPER, [("EGCN (N)", "GCN")]),
            Claim(
                "Edge channels help little on citation graphs",
                EGCN_PAPER,
                [("EGCN (M)", "GCN")],
                above=-SMALL_GAIN,
                below=SMALL_GAIN,
            ),
        ],
        control="GCN",
    ),
    Study(
        "molecules",
        "Molecular properties (Yang et al., table 5)",
        [*MAIN_ROWS, make_row("rf"), make_row("weave"), make_row("eignn"), STRONG_ROW],
        MOLECULE_COLUMNS,
        notes=[RECONSTRUCTION_NOTE, "MPNN and EIGNN pass messages along bonds only.", STRONG_NOTE],
        claims=[Claim("EGCN beats GCN and GAT on molecules", EGCN_PAPER, EGCN_PAIRS)],
        control="GCN",
    ),
    Study(
        "scaffold",
        "Molecular properties on unseen scaffolds",
        [*MAIN_ROWS, make_row("rf"), STRONG_ROW],
        cross_validate(
            make_columns(["freesolv", "esol", "lipophilicity"], "scaffold"), "scaffold-kfold"
        ),
        notes=[RECONSTRUCTION_NOTE, STRONG_NOTE],
        control="GCN",
    ),
    Study(
        "channels",
        "EGCN with more and more edge channels (Yang et al., table 6)",
        [
            make_row("gcn", x=1, series="learned edge weights"),
            *(
                Row(
                    f"EGCN, {count} channels",
                    MODELS["egcn"],
                    tuple({"channels": subset} for subset in combinations(BOND_CHANNELS, count)),
                    count,
                    "learned edge weights",
                )
                for count in (2, 3, 4)
            ),
            make_row("egcn", "EGCN, 5 channels", 5, "learned edge weights"),
            make_row(
                "egcn", "EGCN, 5 channels, edge weights frozen", 5, "frozen", learn_edges=False
            ),
        ],
        cross_validate(make_columns(["freesolv", "esol"])),
        figures={"channels": "bench.report.figures.lines:plot_channels"},
        notes=[
            RECONSTRUCTION_NOTE,
            "A row covers every subset of that many channels; a quick run takes one subset.",
        ],
        claims=[
            Claim(
                "More channels do better on molecules",
                EGCN_PAPER,
                [("EGCN, 5 channels", "GCN"), ("EGCN, 5 channels", "EGCN, 2 channels")],
            ),
            Claim(
                "Channels help on molecules beyond what width explains",
                f"Our control for {EGCN_PAPER}",
                [("EGCN, 5 channels", "EGCN, 5 channels, edge weights frozen")],
            ),
        ],
        control="GCN",
    ),
    Study(
        "denoising",
        "The share of edges that denoising keeps (Yang et al., figure 2)",
        [
            make_row("egcn", "100 % kept", 100, keep=1),
            *(
                make_row(
                    "egcn",
                    f"{kept} % kept, {series}",
                    kept,
                    series,
                    keep=kept / 100,
                    deletion=deletion,
                )
                for deletion, series in (("similarity", "by similarity"), ("random", "at random"))
                for kept in (98, 96, 94, 92, 90, 80)
            ),
        ],
        extend_seeds(
            [
                replace(CORA_COLUMN, label="Cora (sparse), test nodes"),
                replace(CORA_COLUMN, label="Cora (sparse), training nodes", subset="train"),
            ],
            CITATION_SEED_COUNT,
        ),
        figures={"denoising": "bench.report.figures.lines:plot_denoising"},
        notes=[RECONSTRUCTION_NOTE],
        claims=[
            Claim(
                "Denoising helps more than deleting edges at random",
                f"Our control for {EGCN_PAPER}",
                [("96 % kept, by similarity", "96 % kept, at random")],
                ["Cora (sparse), test nodes"],
            )
        ],
        control="100 % kept",
    ),
    Study(
        "order",
        "The order of EGCN's Chebyshev filter (Yang et al., figure 3)",
        [
            make_row("egcn", "EGCN", 1, "EGCN's own layer"),
            *(make_row("egcn", f"Order {k}", k, "Chebyshev filter", order=k) for k in (1, 2, 3, 4)),
        ],
        make_citation_columns("sparse"),
        figures={"order": "bench.report.figures.lines:plot_filter_order"},
        notes=[RECONSTRUCTION_NOTE, "Order 1 has two weight matrices, where EGCN's layer has one."],
        claims=[
            Claim(
                "Higher Chebyshev orders hurt",
                EGCN_PAPER,
                [("Order 1", "Order 3"), ("Order 1", "Order 4")],
            )
        ],
        control="EGCN",
    ),
    Study(
        "datasets",
        "The data sets (Yang et al., table 2)",
        measurements=[
            Measurement("sizes", "bench.measurements.sizes:measure_sizes", c)
            for c in (
                *make_columns(CITATION_DATASETS, "sparse", "public"),
                *make_columns(name for name in DATASETS if name not in CITATION_DATASETS),
            )
        ],
        tables={"datasets": "bench.report.tables.measurements:build_size_table"},
    ),
    Study(
        "cost",
        "Time and memory of a training step (Yang et al., table 1)",
        measurements=[Measurement("cost", "bench.measurements.cost:measure_step_cost")],
        tables={"cost": "bench.report.tables.measurements:build_cost_table"},
        figures={"cost": "bench.report.figures.lines:plot_cost"},
        notes=[RECONSTRUCTION_NOTE],
    ),
    Study(
        "planetoid",
        "The public Planetoid split, with each paper's own settings",
        [make_row("gcn"), make_row("gat"), make_row("chebnet")],
        make_citation_columns("public"),
        claims=[
            Claim("GAT beats GCN on the public split", "Veličković et al. 2018", [("GAT", "GCN")])
        ],
        control="GCN",
    ),
    Study(
        "karate",
        "Zachary's karate club through an untrained GCN (Kipf & Welling, figure 3)",
        measurements=[Measurement("karate", "bench.measurements.karate:embed_karate_club")],
        tables={"karate": "bench.report.tables.measurements:build_karate_table"},
        figures={"karate": "bench.report.figures.graphs:draw_karate_club"},
    ),
    Study(
        "motifs",
        "Finding a motif in a random graph (Nikolentzos & Vazirgiannis, figure 3)",
        [*MAIN_ROWS, make_row("mlp")],
        MOTIF_COLUMNS,
        [
            Measurement(
                "hidden-graphs",
                "bench.measurements.hidden_graphs:measure_motif_distances",
                column,
                make_row("rwnn"),
                needs_weights=True,
            )
            for column in MOTIF_COLUMNS
        ],
        {"motifs-likeness": "bench.report.tables.measurements:build_motif_distance_table"},
        {"motifs-hidden-graphs": "bench.report.figures.graphs:draw_hidden_graphs"},
        [RECONSTRUCTION_NOTE, "The MLP sees the nodes' degrees and no edges."],
        [
            Claim(
                "RWNN's hidden graphs come to resemble the motifs",
                RWNN_PAPER,
                [("trained/nearest", "untrained/nearest")],
                measurement="hidden-graphs",
            )
        ],
        control="MLP",
    ),
    Study(
        "graphs",
        "Graph classification (Nikolentzos & Vazirgiannis)",
        [
            *(make_row("rwnn", f"{steps}-step RWNN", steps=steps) for steps in (1, 2, 3)),
            *map(make_row, ("gcn", "gin", "mlp")),
        ],
        TU_COLUMNS,
        notes=["Settings are fixed here; the published scores chose them anew in each fold."],
        claims=[
            Claim(
                "RWNN is competitive in graph classification",
                RWNN_PAPER,
                [("2-step RWNN", "GIN"), ("2-step RWNN", "GCN")],
                above=-COMPETITIVE_MARGIN,
            )
        ],
        control="GIN",
    ),
    Study(
        "openvaccine",
        "RNA degradation (OpenVaccine)",
        RNA_ROWS,
        [
            replace(RNA_COLUMN, label="Held-out fold"),
            replace(RNA_COLUMN, label="Out of fold, pooled", measurement="pooled"),
            replace(PRIVATE_RNA_COLUMN, label="Private"),
            replace(PRIVATE_RNA_COLUMN, label="Private, folds averaged", measurement="pooled"),
        ],
        [
            *(
                Measurement("pooled", "bench.measurements.rna:score_pooled_folds", RNA_COLUMN, each)
                for each in RNA_ROWS
            ),
            *(
                Measurement(
                    "submission", "bench.measurements.rna:write_submission", RNA_COLUMN, each, True
                )
                for each in (SAGE_ROWS["mean"], STRONG_ROW)
            ),
        ],
        figures={"openvaccine-structure": "bench.report.figures.graphs:draw_rna"},
        notes=[RECONSTRUCTION_NOTE, "The six main models run without a BiGRU.", STRONG_NOTE],
        claims=[
            Claim(
                "The graph layer helps the BiGRU",
                "Our control for the Kaggle notebook",
                [(SAGE_ROWS["mean"].label, "BiGRU alone")],
                ["Held-out fold", "Private"],
            )
        ],
        control="BiGRU alone",
    ),
    Study(
        "forecast",
        "Next week's chickenpox cases in each county",
        [
            make_row("gat-lstm", "GAT-LSTM, as published"),
            make_row("gat-lstm-time", "GAT-LSTM, over time"),
            make_row("gat-lstm-time", "LSTM", gat_widths=()),
            make_row("constant", "Training mean"),
        ],
        make_columns(["chickenpox"]),
        notes=["The form over time is ours, and the LSTM is that form without its GAT."],
        control="Training mean",
    ),
    build_node_study(load_searches()),
    build_molecule_study(load_searches()),
)
STUDIES = {study.name: study for study in _STUDIES}
