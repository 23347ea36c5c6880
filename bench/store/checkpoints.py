"""Trained models as safetensors files, which load without unpickling.

The file's metadata holds the other inputs of prediction: the settings, the `DataInfo` and the
encoding of the training data. Its probe outputs tie the weights to the forward pass that they were
trained with.
"""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from bench.store.certification import get_source_state
from bench.store.format import StoredDocument
from bench.store.records import Record
from datamodules.common.errors import InputError, look_up_name
from datamodules.task import DataInfo
from models.catalog import MODELS, ModelSpec
from models.model_file import CustomModelSpec, ModelFile

if TYPE_CHECKING:
    from torch import Tensor

    from models.base import GraphModel

METADATA_KEY = "gnn-bench"


class CodeReference(BaseModel):
    """The location and hash of a user's class. The code is not stored, so loading runs none."""

    path: Path
    name: str
    fingerprint: str


class CheckpointHeader(StoredDocument):
    key: str
    model: str
    settings: dict[str, Any]
    info: DataInfo
    encoding: dict[str, Any]
    code: CodeReference | None = None
    checksum: str | None = None
    """See `hash_tensor_data`. Older files have none."""
    probe_outputs: list[list[float]] | None = None
    """See `bench.store.probe`. None in older files, and if the model fails on the probe graphs."""


def serialize_checkpoint(
    model: "GraphModel", spec: ModelSpec, record: Record, encoding: dict[str, Any]
) -> bytes:
    from safetensors.torch import save

    from bench.store.probe import compute_probe_outputs

    header = CheckpointHeader(
        **record.model_dump(include={"key", "model", "settings"}),
        info=model.info,
        encoding=encoding,
    )
    if isinstance(spec, CustomModelSpec):
        header.code = CodeReference.model_validate(spec.file, from_attributes=True)
    state = {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}
    header.checksum = hash_tensor_data(save(state))
    # A user's model may accept only its training graph. Its weights are saved regardless.
    with suppress(Exception):
        outputs = compute_probe_outputs(partial(_build_model, spec, header, state))
        if all(math.isfinite(value) for values in outputs for value in values):
            header.probe_outputs = outputs
    return save(state, {METADATA_KEY: header.model_dump_json()})


def hash_tensor_data(content: bytes) -> str:
    """Hash the part of the safetensors file `content` that follows its header."""
    data_offset = 8 + int.from_bytes(content[:8], "little")
    return hashlib.sha256(memoryview(content)[data_offset:]).hexdigest()[:16]


def read_header(path: Path) -> CheckpointHeader | None:
    """Return None if `path` is missing, truncated or not a checkpoint. This imports no torch."""
    try:
        with safe_open(path, "numpy") as file:
            return CheckpointHeader.parse_json((file.metadata() or {})[METADATA_KEY], path)
    except (OSError, SafetensorError, KeyError):
        return None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: CheckpointHeader

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the header, without importing torch."""
        if (header := read_header(path)) is None:
            raise InputError(
                f"{path} is damaged, or is not a model that gnn-bench saved. Repeat the command "
                "that trained it, or name a results directory or another file in its `weights`."
            )
        return cls(path, header)

    def resolve_spec(self, model_file: ModelFile | None = None) -> ModelSpec:
        """A user's code is loaded only from `model_file`, or from its path at training time."""
        if (code := self.header.code) is None:
            return look_up_name("model", self.header.model, MODELS)
        if model_file is None and not (code.path.is_file() and code.path.resolve() == code.path):
            raise InputError(
                f"This model is {code.name} of {code.path}, which does not exist. "
                f"Pass its current location as --model FILE.py:{code.name}."
            )
        file = model_file or ModelFile.parse(f"{code.path}:{code.name}")
        if file.fingerprint != code.fingerprint:
            raise InputError(
                f"{file.path}:{file.name} is not the code that {self.path.name} was trained with. "
                "Train it again, or name a copy of that code with --model."
            )
        return CustomModelSpec.from_file(file)

    def load_model(self, model_file: ModelFile | None = None) -> "GraphModel":
        """Return the model in evaluation mode.

        Raises:
            InputError: if the file is damaged, or the model's code has changed since training.
        """
        from safetensors.torch import load

        spec, content = self.resolve_spec(model_file), self.path.read_bytes()
        if self.header.checksum not in (None, hash_tensor_data(content)):
            raise InputError(
                f"{self.path} does not match its checksum. Delete it, and train it again."
            )
        build_model = partial(_build_model, spec, self.header, load(content))
        try:
            model = build_model()
        except RuntimeError as error:
            raise InputError(
                f"The weights in {self.path} do not match its model. Train it again. {error}"
            ) from None
        self._check_forward_pass(spec, build_model)
        return model

    def _check_forward_pass(self, spec: ModelSpec, build_model: "Callable[[], GraphModel]") -> None:
        from bench.store.probe import are_outputs_close, compute_probe_outputs

        if (expected := self.header.probe_outputs) is None:
            if get_source_state(spec) == "edited":
                raise InputError(
                    f"The source of {spec.label} has an uncertified edit, and {self.path} has no "
                    "stored outputs to check its forward pass against. Train it again, revert the "
                    "edit, or certify it as a refactor (docs/revisions.md)."
                )
        elif not are_outputs_close(compute_probe_outputs(build_model), expected):
            raise InputError(
                f"The forward pass of {spec.label} has changed since {self.path} was saved: the "
                "same weights give different outputs. Train it again, or revert the change."
            )


def _build_model(
    spec: ModelSpec, header: CheckpointHeader, state: "dict[str, Tensor]"
) -> "GraphModel":
    model = spec.load_class()(header.info, **header.settings)
    model.load_state_dict(state)
    return model.eval()
