"""Reading the rows of an .xlsx workbook."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from datamodules.common.errors import InputError
from datamodules.custom.delimited import SAMPLE_ROW_COUNT, Row
from datamodules.custom.files import SUPPORTED_FORMATS, check_archive_size


def open_sheet(
    content: bytes, file_name: str, is_header: Callable[[list[str]], bool]
) -> tuple[str, Iterator[Row]]:
    """Open the first sheet with a header, or else the first that is not empty.

    Returns:
        The sheet's name, or an empty string if it is the only sheet, and its rows.
    """
    import openpyxl

    def iterate_rows(sheet: Any) -> Iterator[Row]:
        with _translate_errors(file_name):
            sheet.reset_dimensions()
            for line_number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                yield line_number, ["" if cell is None else str(cell).strip() for cell in cells]

    def rank_sheet(sheet: Any) -> tuple[bool, bool]:
        rows = [cells for _, cells in islice(iterate_rows(sheet), SAMPLE_ROW_COUNT)]
        return any(map(is_header, rows)), any(map(any, rows))

    with _translate_errors(file_name), warnings.catch_warnings(action="ignore"):
        check_archive_size(zipfile.ZipFile(io.BytesIO(content)), file_name)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheet = max(book.worksheets, key=rank_sheet)
    return sheet.title if len(book.worksheets) > 1 else "", iterate_rows(sheet)


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates any exception of its parsers.
        cause = "is a zip archive in a format that is not supported"
        if ".xlsx" in file_name.lower():
            cause = f"is not a readable .xlsx workbook ({error})"
        raise InputError(f"{file_name} {cause}. {SUPPORTED_FORMATS}") from None
