"""The reader of `torch.save` files, against PyTorch's own writer and on corrupt files."""

import pickle
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.errors import UnchoirError
from unchoir.models.checkpoints.torch_file import ForbiddenGlobalError, read_torch_file
from unchoir.models.checkpoints.weights import read_weights

SAMPLE_PATH = Path(__file__).parent / "samples" / "model.ckpt"


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("dtype_name", ["float64", "float32", "float16", "bfloat16", "int64", "bool"])
def test_read_torch_file_with_views_and_metrics_matches_tensors(tmp_path, is_zip, dtype_name):
    torch = pytest.importorskip("torch")
    base = (torch.arange(24).reshape(4, 6) % 7).to(getattr(torch, dtype_name))
    tensors = {"base": base, "transposed": base.T, "strided": base[1:, ::2], "scalar": base[2, 3]}
    tensors |= {"empty": torch.zeros(0, 3), "parameter": torch.nn.Parameter(torch.ones(2))}
    metrics = [np.float32(1.5), {1, 2}, b"bytes", Counter("a"), torch.Size([1]), torch.device("cpu")]
    torch.save([tensors, metrics], tmp_path / "a.ckpt", _use_new_zipfile_serialization=is_zip)
    arrays, _ = read_torch_file(tmp_path / "a.ckpt")
    assert arrays["base"].dtype.name == dtype_name
    for key, tensor in tensors.items():
        np.testing.assert_array_equal(arrays[key].astype("f8"), tensor.detach().double().numpy(), strict=True)


@pytest.mark.parametrize("function", [eval, getattr, np.load, np.ndarray])
def test_read_torch_file_with_other_global_raises_error(tmp_path, function):
    (tmp_path / "a.ckpt").write_bytes(pickle.dumps(function))
    with pytest.raises(ForbiddenGlobalError, match=function.__name__):
        read_torch_file(tmp_path / "a.ckpt")


@pytest.mark.parametrize(
    ("element_count", "offset", "shape", "strides"),
    [(4, 1, (4,), (1,)), (4, -1, (1,), (1,)), (4, 0, (2,), (4,)), (4, 0, (2,), (-1,)), (0, 0, (9,), (1,))],
)
def test_read_torch_file_with_tensor_outside_storage_raises_error(
    tmp_path, element_count, offset, shape, strides
):
    def encode_value(value):
        return pickle.dumps(value, 2)[2:-1]

    storage = encode_value(("storage", "torch.FloatStorage", "0", "cpu", element_count)) + pickle.BINPERSID
    arguments = pickle.MARK + storage + b"".join(map(encode_value, (offset, shape, strides))) + pickle.TUPLE
    with zipfile.ZipFile(tmp_path / "a.ckpt", "w") as archive:
        archive.writestr("a/data.pkl", b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + b"R.")
        archive.writestr("a/data/0", bytes(4 * element_count))
    with pytest.raises((ValueError, TypeError), match=r"buffer|storage"):
        read_torch_file(tmp_path / "a.ckpt")


@given(position=st.floats(0, 1, exclude_max=True), is_truncated=st.booleans())
def test_read_weights_with_corrupt_byte_raises_error_or_is_unaffected(tmp_path, position, is_truncated):
    data = bytearray(SAMPLE_PATH.read_bytes())
    data[index := int(position * len(data))] ^= 0xFF
    (tmp_path / "a.ckpt").write_bytes(data[:index] if is_truncated else data)
    try:
        weights = read_weights(tmp_path / "a.ckpt")
    except UnchoirError as error:
        assert "a.ckpt" in str(error)
    else:
        np.testing.assert_equal(weights, read_weights(SAMPLE_PATH))
