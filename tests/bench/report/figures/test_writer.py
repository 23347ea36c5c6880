from bench.core.matrix import STUDIES


def test_figure_is_rewritten_only_if_its_data_changes(fake_results):
    study = STUDIES["order"]
    column, row = study.columns[0], study.rows[1]

    def write_and_get_inodes():
        fake_results.write_report(study)
        return [(fake_results.path / name).stat().st_ino for name in ("order.png", "order.pdf")]

    fake_results.add_cell(column, row, [0.8] * 10)
    inodes = write_and_get_inodes()
    assert write_and_get_inodes() == inodes
    fake_results.add_cell(column, row, [0.7])
    assert all(new != old for new, old in zip(write_and_get_inodes(), inodes, strict=True))
