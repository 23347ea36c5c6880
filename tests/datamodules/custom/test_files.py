import pytest

from datamodules.common.errors import InputError
from datamodules.custom.files import decode_text


@pytest.mark.parametrize("note", ["−1", "25 °C", "Доме", "还跺", "✅", "µ", "Ã"])
@pytest.mark.parametrize("row_count", [3, 3000])
def test_decode_text_prefers_utf_8(note, row_count):
    text = "smiles,note\n" + f"CC(=O)O,{note}\n" * row_count
    assert decode_text(text.encode(), "data.csv") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_decode_text_with_byte_order_mark(encoding):
    assert decode_text("\ufeffcafé,€".encode(encoding), "data.csv") == "café,€"


def test_decode_text_with_windows_1252():
    assert decode_text("café,€".encode("cp1252"), "data.csv") == "café,€"


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_decode_text_with_empty_file_logs_nothing(content, caplog):
    assert decode_text(content, "data.csv") == ""
    assert not caplog.records


@pytest.mark.parametrize(
    "content",
    [b"smiles\0", "smiles".encode("utf-16-le"), "smiles,溶解度、測定値\n".encode("shift-jis")],
)
def test_decode_text_rejects_binary_and_unsupported_encodings(content):
    with pytest.raises(InputError, match=r"data\.csv is not text"):
        decode_text(content, "data.csv")
