import pytest

from datamodules.common.errors import InputError
from models import GAT
from tests.support.samples import load_sample


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drpout": 0}, "Did you mean 'dropout'"),
        ({"dropout": 1}, "dropout=1"),
        ({"heads": 7}, "multiples of heads"),
    ],
)
def test_invalid_setting_is_named_in_error(settings, message):
    with pytest.raises(InputError, match=message):
        GAT(load_sample("cora").info, **settings)
