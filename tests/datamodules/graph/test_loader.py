from tests.support.samples import load_sample


def list_graph_ids(loader):
    return [graph_id for batch in loader for graph_id in batch.graphs.ids.tolist()]


def test_train_loader_permutes_training_graphs_each_epoch():
    data = load_sample("openvaccine", batch_size=3)
    loader = data.train_dataloader()
    first_epoch, second_epoch = list_graph_ids(loader), list_graph_ids(loader)
    assert first_epoch != second_epoch
    assert sorted(first_epoch) == sorted(second_epoch) == sorted(data.subsets["train"])


def test_loader_with_node_labels():
    batches = list(load_sample("openvaccine", batch_size=3).train_dataloader())
    assert len(batches) > 1
    assert all(len(batch.y) == batch.graphs.num_nodes for batch in batches)
