"""Diagnostics of one model on a custom data set, from the test predictions of its runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax
from torch import tensor

from bench.measurements.context import MeasurementContext
from bench.measurements.diagnostics_format import (
    Diagnostics,
    ExampleError,
    TaskDiagnostics,
    identify_records,
)
from bench.measurements.drawings import draw_graph, draw_molecule
from bench.measurements.prediction_statistics import describe_classification, describe_regression
from datamodules.base import GraphDataModule
from datamodules.graph.packed import Array
from datamodules.graph.source_rows import get_source_rows
from datamodules.metrics import compute_score

MAX_CHARTED_TASKS, ERROR_COUNT = 12, 12


@dataclass(frozen=True)
class _TestPredictions:
    """The test subsets of all runs, concatenated. A row is an example, or one of its nodes."""

    data: GraphDataModule
    run_indices: Array
    """[rows]"""
    examples: Array
    """[rows] indices of graphs, or of nodes if the data set is a single graph."""
    outputs: Array
    """[rows, outputs] logits, or values in the units of the targets."""
    labels: Array
    """[rows] class indices, or [rows, outputs] values with NaN for missing labels."""

    @property
    def is_multiclass(self) -> bool:
        return self.labels.ndim == 1

    @property
    def task_names(self) -> list[str]:
        """The name of each output: a class or a target."""
        return self.data.get_encoding()["classes" if self.is_multiclass else "targets"]

    def list_run_masks(self, mask: Array) -> list[Array]:
        """Split the rows of `mask` by run, omitting the runs that have none."""
        return [mask & (self.run_indices == k) for k in np.unique(self.run_indices[mask])]


def measure_diagnostics(context: MeasurementContext) -> dict[str, Any]:
    predictions = _load_test_predictions(context)
    records = (context.directory.read_record(run.id) for run in context.runs)
    describe_task = _describe_class if predictions.is_multiclass else _describe_target
    return Diagnostics(
        runs=identify_records(filter(None, records)),
        score_label="recall" if predictions.is_multiclass else predictions.data.info.metric.label,
        tasks=[describe_task(predictions, k) for k in range(predictions.outputs.shape[1])],
        worst_errors=list(_find_worst_errors(predictions)),
    ).model_dump(mode="json")


def _load_test_predictions(context: MeasurementContext) -> _TestPredictions:
    parts = []
    for index, run in enumerate(context.runs):
        data = run.dataset.load_class()(run.dataset, run.split, run.seed, max_rows=run.max_rows)
        outputs, labels = (each.numpy() for each in context.load_predictions(run, "test"))
        examples = label_indices = data.subsets["test"]
        if run.dataset.level == "node" and not run.dataset.is_single_graph:
            ptr = data.packed.ptr
            label_indices = np.concatenate([np.arange(ptr[k], ptr[k + 1]) for k in examples])
            examples = examples.repeat(np.diff(ptr)[examples])
        # Stored predictions omit the rows without any label.
        is_labeled = ~np.isnan(data.packed.y[label_indices].reshape(len(examples), -1)).all(1)
        examples, label_indices = examples[is_labeled], label_indices[is_labeled]
        if not np.array_equal(labels, data.packed.y[label_indices], equal_nan=True):
            raise ValueError(f"the predictions of {run.id} are not those of its test subset")
        parts.append((np.full(len(examples), index), examples, outputs.astype(float), labels))
    return _TestPredictions(data, *map(np.concatenate, zip(*parts, strict=True)))


def _describe_target(predictions: _TestPredictions, index: int) -> TaskDiagnostics:
    metric = predictions.data.info.metric
    outputs, labels = predictions.outputs[:, index], predictions.labels[:, index].astype(float)
    mask = ~np.isnan(labels)
    scores = (
        compute_score(metric, tensor(outputs[rows, None]), tensor(labels[rows, None])).value
        for rows in predictions.list_run_masks(mask)
    )
    describe = describe_regression if metric.task == "regression" else describe_classification
    return TaskDiagnostics(
        name=predictions.task_names[index],
        example_count=len(np.unique(predictions.examples[mask])),
        prediction_count=int(mask.sum()),
        scores=list(filter(math.isfinite, scores)),
        **describe(outputs[mask], labels[mask]) if mask.any() and index < MAX_CHARTED_TASKS else {},
    )


def _describe_class(predictions: _TestPredictions, index: int) -> TaskDiagnostics:
    outputs, mask = predictions.outputs, predictions.labels == index
    charts = {}
    # With two classes, the charts of the first mirror those of the second.
    if index < MAX_CHARTED_TASKS and (index or outputs.shape[1] > 2):
        logits = outputs[:, index] - logsumexp(np.delete(outputs, index, 1), 1)
        charts = describe_classification(logits, mask.astype(float))
    return TaskDiagnostics(
        name=predictions.task_names[index],
        example_count=len(np.unique(predictions.examples[mask])),
        prediction_count=len(mask),
        scores=[(outputs[x].argmax(1) == index).mean() for x in predictions.list_run_masks(mask)],
        **charts,
    )


def _compute_losses(predictions: _TestPredictions) -> Array:
    """Return [rows, targets] log losses, or squared errors in each target's variance.

    A missing label gives NaN.
    """
    outputs, labels = predictions.outputs, predictions.labels
    if predictions.is_multiclass:
        return (logsumexp(outputs, 1) - outputs[np.arange(len(labels)), labels])[:, None]
    if predictions.data.info.task == "regression":
        return np.square((outputs - labels) / predictions.data.info.std)
    with np.errstate(invalid="ignore"):
        return np.logaddexp(0, (1 - 2 * labels) * outputs)


def _find_worst_errors(predictions: _TestPredictions) -> Iterator[ExampleError]:
    """Rank the examples by their worst target's loss, averaged over their nodes and runs."""
    data, losses = predictions.data, _compute_losses(predictions)
    examples, groups = np.unique(predictions.examples, return_inverse=True)
    sums = np.stack([np.bincount(groups, np.nan_to_num(column)) for column in losses.T], 1)
    counts = np.stack([np.bincount(groups, ~np.isnan(column)) for column in losses.T], 1)
    mean_losses = sums / np.maximum(counts, 1)
    source_rows, names = get_source_rows(data.packed, data.dataset.is_single_graph)
    for group in np.argsort(-mean_losses.max(1), kind="stable")[:ERROR_COUNT]:
        example, target = examples[group], mean_losses[group].argmax()
        if not mean_losses[group, target]:
            return
        mask = (groups == group) & ~np.isnan(losses[:, target])
        name = names[example] if names else ""
        if "molecules" in data.dataset.tags:
            drawing = draw_molecule(name)
        else:
            drawing = "" if data.dataset.is_single_graph else draw_graph(data.packed, example)
        description = _describe_error(predictions, mask, target)
        yield ExampleError(
            row=source_rows[example], name=name, description=description, drawing=drawing
        )


def _describe_error(predictions: _TestPredictions, mask: Array, target: int) -> list[str]:
    """`mask` selects the rows of one example."""
    data, names = predictions.data, predictions.task_names
    outputs, labels = predictions.outputs[mask], predictions.labels[mask]
    if predictions.is_multiclass:
        probabilities = softmax(outputs, 1).mean(0)
        return [
            f"{role}: {names[index]} (p = {probabilities[index]:.3f})"
            for role, index in (("label", labels[0]), ("predicted", probabilities.argmax()))
        ]
    outputs, labels = outputs[:, target], labels[:, target]
    lines = [names[target]] if len(names) > 1 else []
    if data.dataset.level == "node" and not data.dataset.is_single_graph:
        errors = (outputs if data.info.task == "regression" else expit(outputs)) - labels
        return [*lines, f"RMSE over its nodes: {np.sqrt(np.square(errors).mean()):.4g}"]
    if data.info.task == "regression":
        return [*lines, f"measured: {labels[0]:.5g}", f"predicted: {outputs.mean():.5g}"]
    classes = data.get_encoding()["classes"] or ("negative", "positive")
    label = int(labels[0])
    probability = expit((2 * label - 1) * outputs).mean()
    return [*lines, f"label: {classes[label]} (p = {probability:.3f})"]
