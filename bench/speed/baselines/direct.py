"""Baseline networks for the models that PyTorch Geometric lacks: their equations, unoptimized."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import global_add_pool, global_max_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, scatter, to_dense_adj, to_dense_batch

from bench.speed.baselines.pyg import (
    DiffPool,
    OutputsAndLoss,
    assign_parameter,
    build_gcn_conv,
    convert_linear,
    convert_perceptron,
)
from models.weave import BINS


def _convert_batch_norm(suite_norm: nn.BatchNorm1d) -> nn.BatchNorm1d:
    norm = nn.BatchNorm1d(suite_norm.num_features, dtype=suite_norm.weight.dtype)
    norm.load_state_dict(suite_norm.state_dict())
    return norm


def _convert_dense_block(suite_phi: Any) -> nn.Sequential:
    linear, norm = convert_linear(suite_phi.linear), _convert_batch_norm(suite_phi.norm)
    return nn.Sequential(linear, nn.Dropout(suite_phi.dropout.rate), norm, nn.ReLU())


def _clone_parameter(parameter: Tensor) -> nn.Parameter:
    return nn.Parameter(parameter.detach().clone())


class EGCN(nn.Module):
    """One `GCNConv` with learned edge weights for each edge channel."""

    def __init__(self, suite_model: Any) -> None:
        super().__init__()
        self.settings = suite_model.settings
        self.category_counts = [channel.size for channel in suite_model.info.channels]
        self.tables = nn.ParameterList(map(_clone_parameter, suite_model.edge_weights))
        self.layers = nn.ModuleList(
            nn.ModuleList(
                build_gcn_conv(weight, bias, normalize=False)
                for weight, bias in zip(
                    layer.linear.weight.split(layer.out_channels, 1),
                    layer.bias.split(layer.out_channels),
                    strict=True,
                )
            )
            for layer in suite_model.layers
        )
        self.pool = DiffPool(suite_model.pool) if suite_model.info.level == "graph" else None
        self.head = convert_perceptron(suite_model.head, nn.ELU) if self.pool else nn.Identity()

    def forward(self, data: Any) -> OutputsAndLoss:
        config, n = self.settings, len(data.x)
        edge_index, _ = add_self_loops(data.edge_index, num_nodes=n)
        loop_categories = edge_index.new_tensor(self.category_counts).expand(n, -1)
        categories = torch.cat([data.categories, loop_categories])
        table_sizes = [count + 1 for count in self.category_counts]
        x = F.dropout(data.x, config.input_dropout, self.training)
        for depth, (convs, table) in enumerate(zip(self.layers, self.tables, strict=True)):
            edge_weights = [
                gcn_norm(edge_index, w.sigmoid()[c], n, add_self_loops=False)[1]
                for w, c in zip(table.split(table_sizes), categories.t(), strict=True)
            ]
            outputs = [conv(x, edge_index, w) for conv, w in zip(convs, edge_weights, strict=True)]  # type: ignore[call-overload]
            if depth == len(config.widths):
                return torch.stack(outputs).mean(0), 0.0
            x = F.dropout(F.elu(torch.cat(outputs, 1)), config.dropout, self.training)
        assert self.pool is not None
        x, link_loss = self.pool(x, edge_index, torch.stack(edge_weights).mean(0), data)
        return self.head(x), link_loss


class EGNN(nn.Module):
    """Form C for graph-level targets, with a padded dense matrix for each edge channel."""

    def __init__(self, suite_model: Any) -> None:
        super().__init__()
        self.max_category = suite_model.settings.max_categories
        self.category_counts = [
            min(channel.size, self.max_category + 1) for channel in suite_model.info.channels
        ]
        self.linears = nn.ModuleList(convert_linear(layer.linear) for layer in suite_model.layers)
        self.biases = nn.ParameterList(_clone_parameter(layer.bias) for layer in suite_model.layers)
        self.head = convert_perceptron(suite_model.head, nn.ELU)

    def forward(self, data: Any) -> OutputsAndLoss:
        categories = data.categories.clamp(max=self.max_category).t()
        one_hot = torch.cat(list(map(F.one_hot, categories, self.category_counts)), 1)
        x, mask = to_dense_batch(data.x, data.batch)
        e = to_dense_adj(data.edge_index.flip(0), data.batch, one_hot.to(x.dtype))
        e = e.permute(0, 3, 1, 2) + torch.eye(x.shape[1], device=x.device)
        t = e / e.sum(3, keepdim=True)
        e = t / t.sum(2, keepdim=True) @ t.mT
        for linear, bias in zip(self.linears, self.biases, strict=True):
            x = F.elu(e @ linear(x)[:, None] + bias).transpose(1, 2).flatten(2)
        return self.head(global_max_pool(x[mask], data.batch)), 0.0


class RWNN(nn.Module):
    """RWNN on padded batches, as in its reference code."""

    def __init__(self, suite_model: Any) -> None:
        super().__init__()
        self.settings, self.embed = suite_model.settings, convert_linear(suite_model.embed)
        self.links, self.z = _clone_parameter(suite_model.links), _clone_parameter(suite_model.z)
        self.norm = _convert_batch_norm(suite_model.norm)
        self.head = convert_perceptron(suite_model.head)

    def forward(self, data: Any) -> OutputsAndLoss:
        config, z, (source, target) = self.settings, self.z.clone(), data.edge_index
        w = z.new_zeros(config.hidden_graphs, config.hidden_nodes, config.hidden_nodes)
        i, j = torch.triu_indices(config.hidden_nodes, config.hidden_nodes, 1, device=z.device)
        w[:, i, j] = F.relu(self.links)
        w, x, kernels = w + w.mT, self.embed(data.x).sigmoid(), []
        start = torch.einsum("hmd,gnd->hmgn", z, to_dense_batch(x, data.batch)[0])
        for length in range(config.steps + 1):
            if length:
                x, z = scatter(x[source], target, dim_size=len(x)), w @ z
            end = torch.einsum("hmd,gnd->hmgn", z, to_dense_batch(x, data.batch)[0])
            end = F.dropout(end, config.kernel_dropout, self.training)
            kernels.append((start * end).sum((1, 3)).t())
        return self.head(self.norm(torch.cat(kernels, 1))), 0.0


class Weave(nn.Module):
    """Weave with a state for every ordered pair of atoms, as in DeepChem."""

    def __init__(self, suite_model: Any) -> None:
        super().__init__()
        self.atom_updates = nn.ModuleList(
            nn.ModuleList(map(_convert_dense_block, (update.aa, update.pa, update.a)))
            for update in (suite_model.first_atoms, suite_model.second_atoms)
        )
        self.ap, self.pp, self.p = map(_convert_dense_block, suite_model.first_pairs.children())
        self.gather = nn.Sequential(
            convert_linear(suite_model.gather), nn.Tanh(), _convert_batch_norm(suite_model.norm)
        )
        *hidden_layers, output_layer = suite_model.head
        self.head = nn.Sequential(
            *map(_convert_dense_block, hidden_layers), convert_linear(output_layer)
        )

    def forward(self, data: Any) -> OutputsAndLoss:
        a, p, (i, j) = data.x, data.pair_attr, data.pair_index
        for depth, (aa, pa, update) in enumerate(self.atom_updates):  # type: ignore[misc]
            next_a = update(torch.cat([aa(a), scatter(pa(p), i)], 1))  # type: ignore[has-type]
            if depth == 0:
                ap = self.ap(torch.cat([torch.cat([a[i], a[j]], 1), torch.cat([a[j], a[i]], 1)]))
                p = self.p(torch.cat([torch.add(*ap.chunk(2)), self.pp(p)], 1))
            a = next_a
        means, stds = a.new_tensor(BINS).t()[..., None]
        bins = (-0.5 * ((self.gather(a)[:, None] - means) / stds) ** 2).softmax(1)
        return self.head(global_add_pool(bins.flatten(1), data.batch)), 0.0


class SageGRU(nn.Module):
    """A dense adjacency and `nn.GRU`, as in the notebook. All RNAs must have the same length."""

    def __init__(self, suite_model: Any) -> None:
        super().__init__()
        config, sage = suite_model.settings, suite_model.sage
        self.aggregator, self.embedding = config.aggregator, _clone_parameter(suite_model.embedding)
        self.gru = nn.GRU(
            3 * config.embedding,
            config.width,
            config.layers,
            batch_first=True,
            dropout=config.dropout,
            bidirectional=True,
        )
        for depth, layer in enumerate(suite_model.gru.layers):
            for name, value in layer.named_parameters():
                assign_parameter(getattr(self.gru, name.replace("l0", f"l{depth}")), value)
        self.head = convert_linear(suite_model.head)
        if sage is not None:
            self.linear = convert_linear(sage.linear)
            self.pool = convert_linear(sage.pool) if config.aggregator == "pooling" else None

    def forward(self, data: Any) -> OutputsAndLoss:
        symbols = data.x.nonzero()[:, 1].view(data.num_graphs, -1, 3)
        h = F.embedding(symbols, self.embedding).flatten(2)
        if self.aggregator is not None:
            a = to_dense_adj(data.edge_index, data.batch).to(h.dtype)
            a = a + torch.eye(a.shape[1], device=a.device) if self.aggregator == "conv" else a
            u = a @ (self.pool(h).sigmoid() if self.pool else h) / a.sum(2, keepdim=True)
            u = u if self.aggregator == "conv" else torch.cat([h, u], 2)
            h = F.normalize(self.linear(u).sigmoid(), dim=2)
        return self.head(self.gru(h)[0]).flatten(0, 1), 0.0
