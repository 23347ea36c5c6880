"""Baseline networks of PyTorch Geometric's layers. Each copies the weights of a suite model."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, NNConv, Set2Set, dense_diff_pool, global_add_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj, to_dense_batch

OutputsAndLoss = tuple[Tensor, Tensor | float]
"""The outputs of a baseline network, and its auxiliary loss."""


def assign_parameter(parameter: Any, value: Tensor) -> None:
    """Replace the data of `parameter` by a copy of `value`, including its dtype."""
    parameter.data = value.detach().reshape(parameter.shape).contiguous().clone()


def convert_linear(suite_linear: Any) -> nn.Linear:
    in_channels, out_channels = suite_linear.weight.shape
    linear = nn.Linear(in_channels, out_channels, bias=suite_linear.bias is not None)
    assign_parameter(linear.weight, suite_linear.weight.t())
    if suite_linear.bias is not None:
        assign_parameter(linear.bias, suite_linear.bias)
    return linear


def convert_perceptron(suite_mlp: Any, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = nn.Sequential()
    for layer in suite_mlp.layers[:-1]:
        layers.extend([convert_linear(layer), activation(), nn.Dropout(suite_mlp.dropout.rate)])
    return layers.append(convert_linear(suite_mlp.layers[-1]))


def build_gcn_conv(weight: Tensor, bias: Tensor | None, **options: Any) -> GCNConv:
    """Build a `GCNConv` with `weight` [in_channels, out_channels] and `bias`."""
    conv = GCNConv(*weight.shape, bias=bias is not None, **options)
    assign_parameter(conv.lin.weight, weight.t())
    if bias is not None:
        assign_parameter(conv.bias, bias)
    return conv


def convert_gat_conv(suite_conv: Any, **options: Any) -> GATConv:
    conv = GATConv(
        len(suite_conv.linear.weight),
        suite_conv.out_channels,
        heads=suite_conv.num_branches,
        dropout=suite_conv.attention_dropout,
        **options,
    )
    assign_parameter(conv.lin.weight, suite_conv.linear.weight.t())
    assign_parameter(conv.att_dst, suite_conv.a[..., 0])
    assign_parameter(conv.att_src, suite_conv.a[..., 1])
    assign_parameter(conv.bias, suite_conv.bias)
    return conv


def apply_input_dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout to a dense tensor, or to the stored values of a CSR tensor."""
    if x.layout == torch.strided:
        return F.dropout(x, rate, training)
    values = F.dropout(x.values(), rate, training)
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)


class DiffPool(nn.Module):
    """PyG's link loss covers the padded batch, so its value differs from the suite's."""

    def __init__(self, suite_pool: Any) -> None:
        super().__init__()
        self.embed = build_gcn_conv(suite_pool.embed.weight, None, normalize=False)
        self.assign = build_gcn_conv(suite_pool.assign.weight, None, normalize=False)
        self.mix = convert_linear(suite_pool.mix)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor, data: Any
    ) -> OutputsAndLoss:
        operator = (data.adj_t,) if "adj_t" in data else (edge_index, edge_weight)
        z, mask = to_dense_batch(F.elu(self.embed(x, *operator)), data.batch)
        s, _ = to_dense_batch(self.assign(x, *operator), data.batch)
        adj = to_dense_adj(edge_index.flip(0), data.batch, edge_weight)
        x, a, link_loss, _ = dense_diff_pool(z, adj, s, mask)
        a = a + torch.eye(a.shape[1], device=a.device)
        return F.elu(a / a.sum(2, keepdim=True) @ self.mix(x)).sum(1), link_loss


class Stack(nn.Module):
    """GCN or GAT. If `is_tuned`, the data must already have self-loops and normalized weights."""

    def __init__(self, suite_model: Any, is_tuned: bool = False) -> None:
        super().__init__()
        self.settings, self.is_tuned = suite_model.settings, is_tuned
        self.is_gat = suite_model.name == "gat"
        self.convs = nn.ModuleList(
            convert_gat_conv(layer, add_self_loops=not is_tuned)
            if self.is_gat
            else build_gcn_conv(layer.linear.weight, layer.bias, normalize=not is_tuned)
            for layer in suite_model.layers
        )
        self.pool = DiffPool(suite_model.pool) if hasattr(suite_model, "pool") else None
        is_graph_level = suite_model.info.level == "graph"
        self.head = convert_perceptron(suite_model.head, nn.ELU) if is_graph_level else None

    def forward(self, data: Any) -> OutputsAndLoss:
        operator: tuple[Tensor, ...] = (data.edge_index,)
        if self.is_tuned and not self.is_gat:
            operator = (data.adj_t,) if "adj_t" in data else (data.edge_index, data.edge_weight)
        x = apply_input_dropout(data.x, self.settings.input_dropout, self.training)
        for depth, conv in enumerate(self.convs):
            x = conv(x, *operator)
            if depth < len(self.settings.widths):
                x = F.dropout(F.elu(x), self.settings.dropout, self.training)
        if self.head is None:
            return x, 0.0
        if self.pool is None:
            return self.head(global_add_pool(x, data.batch)), 0.0
        if self.is_tuned:
            edge_index, edge_weight = data.edge_index, data.edge_weight
        else:
            edge_index, edge_weight = gcn_norm(data.edge_index, None, len(x), dtype=x.dtype)
        x, link_loss = self.pool(x, edge_index, edge_weight, data)
        return self.head(x), link_loss


class MPNN(nn.Module):
    """MPNN or EIGNN, as in PyG's QM9 example.

    If `is_tuned`, the edge network runs once per batch, and not in each message passing step.
    """

    def __init__(self, suite_model: Any, is_tuned: bool = False) -> None:
        super().__init__()
        self.settings, self.is_tuned = suite_model.settings, is_tuned
        d = self.settings.width
        self.embed = convert_linear(suite_model.embed)
        self.project = convert_linear(suite_model.project)
        self.conv = NNConv(d, d, nn.Identity(), root_weight=False, bias=False)
        self.edge_network = convert_perceptron(suite_model.edge_network)
        self.head = convert_perceptron(suite_model.head)
        if not is_tuned:
            self.conv.nn = self.edge_network
        self.gru = nn.GRUCell(d, d)
        assign_parameter(self.gru.weight_ih, suite_model.from_message.weight.t())
        assign_parameter(self.gru.weight_hh, suite_model.from_state.weight.t())
        assign_parameter(self.gru.bias_ih, suite_model.from_message.bias)
        assign_parameter(self.gru.bias_hh, suite_model.from_state.bias)
        self.set2set = Set2Set(d, self.settings.readout_steps).to(suite_model.dtype)
        for name, value in suite_model.readout.lstm.named_parameters():
            assign_parameter(getattr(self.set2set.lstm, f"{name}_l0"), value)
        has_decoder = hasattr(suite_model, "decoder")
        self.decoder = convert_perceptron(suite_model.decoder) if has_decoder else None

    def forward(self, data: Any) -> OutputsAndLoss:
        edge_input = self.edge_network(data.edge_attr) if self.is_tuned else data.edge_attr
        h = F.relu(self.embed(data.x))
        for _ in range(self.settings.steps):
            h = self.gru(self.conv(h, data.edge_index, edge_input), h)
        outputs = self.head(self.set2set(self.project(h), data.batch))
        if self.decoder is None or not self.training:
            return outputs, 0.0
        matrices = edge_input if self.is_tuned else self.edge_network(edge_input)
        error = (data.edge_attr - self.decoder(matrices)).square().sum(1).mean()
        return outputs, self.settings.information_weight * error
