"""Reads a file of `torch.save` as NumPy arrays, without PyTorch and without running any of its code."""

import pickle
import zipfile
from collections import OrderedDict
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import IO, Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

_ZIP_SIGNATURE = b"PK\x03\x04"
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_LEGACY_LENGTH_BYTES = 8
_STORAGE_DTYPES: dict[str, np.dtype[Any]] = {
    f"torch.{name}Storage": np.dtype(dtype)
    for name, dtype in {
        "Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": ml_dtypes.bfloat16,
        "Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "?",
    }.items()
}  # fmt: skip
_IGNORED_GLOBALS = {
    *("numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "_codecs.encode"),
    *("torch.Size", "torch.device", "torch.float32", "torch.float16", "torch.bfloat16"),
    *(
        f"{module}.{name}"
        for module in ("builtins", "__builtin__")
        for name in ("set", "complex", "bytearray")
    ),
    "collections.Counter",
}
"""The plain data that training runs store with the weights, such as metrics. It is never constructed."""

type _Storage = tuple[NDArray[np.uint8], str]
"""A tensor's bytes, and their key in `_STORAGE_DTYPES`."""


class ForbiddenGlobalError(pickle.UnpicklingError):
    """The file refers to a function or class that is not needed for tensors. The argument is its name."""


def read_torch_file(path: Path) -> object:
    """Return the object in `path`, with an array for each tensor. A corrupt file raises any exception."""
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        file.seek(0)
        return _read_zip_format(file) if is_zip else _read_legacy_format(file)


def _read_zip_format(file: IO[bytes]) -> object:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as member:
            content = (unpickler := _TensorUnpickler(member)).load()
        for key, buffer in unpickler.buffers.items():
            with archive.open(f"{root}/data/{key}") as member:
                _fill_buffer(buffer, member)
    return content


def _read_legacy_format(file: IO[bytes]) -> object:
    """The format before PyTorch 1.6: five pickles, then each storage's length and bytes."""
    if _TensorUnpickler(file).load() != _LEGACY_MAGIC_NUMBER:
        raise ValueError("the file does not start with PyTorch's magic number")
    _version, _system_information = _TensorUnpickler(file).load(), _TensorUnpickler(file).load()
    content = (unpickler := _TensorUnpickler(file)).load()
    for key in _TensorUnpickler(file).load():
        file.read(_LEGACY_LENGTH_BYTES)
        _fill_buffer(unpickler.buffers.pop(key), file)
    if unpickler.buffers:
        raise ValueError(f"the file lacks {len(unpickler.buffers)} storages")
    return content


def _fill_buffer(buffer: NDArray[np.uint8], file: IO[bytes]) -> None:
    if cast(BufferedIOBase, file).readinto(buffer.data) != len(buffer):
        raise ValueError(f"a storage of {len(buffer)} bytes is truncated")


class _TensorUnpickler(pickle.Unpickler):
    """Its arrays are views of `buffers`, which the caller fills after `load`."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.buffers: dict[str, NDArray[np.uint8]] = {}

    def find_class(self, module: str, name: str) -> Any:
        match qualified_name := f"{module}.{name}":
            case "collections.OrderedDict":
                return OrderedDict
            case "torch._utils._rebuild_tensor_v2":
                return _rebuild_tensor
            case "torch._utils._rebuild_parameter":
                return lambda tensor, *_: tensor
            case _ if qualified_name in _STORAGE_DTYPES:
                return qualified_name  # with a real dtype, the pickle could reinterpret an array
            case _ if qualified_name in _IGNORED_GLOBALS:
                return _IgnoredValue
        raise ForbiddenGlobalError(qualified_name)

    def persistent_load(self, persistent_id: Any) -> _Storage:
        _, storage_type, key, _device, element_count, *_ = persistent_id
        if key not in self.buffers:
            self.buffers[key] = np.zeros(element_count * _STORAGE_DTYPES[storage_type].itemsize, np.uint8)
        return self.buffers[key], storage_type


class _IgnoredValue:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def _rebuild_tensor(
    storage: _Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> NDArray[Any]:
    buffer, storage_type = storage
    dtype = _STORAGE_DTYPES[storage_type]
    if prod(shape) * dtype.itemsize > buffer.nbytes:  # NumPy checks the offset and the strides
        raise ValueError(f"a tensor of shape {shape} is larger than its storage")
    byte_strides = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, buffer, offset * dtype.itemsize, byte_strides)
