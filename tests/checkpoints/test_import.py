"""The inputs that `unchoir models import` accepts and rejects."""

import json

import numpy as np
import pytest
from checkpoints.reference import make_checkpoint, torch, yaml

from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.inference.registry import find_model
from unchoir.models.checkpoints.config import parse_network_config, read_config
from unchoir.models.checkpoints.weights import read_weights
from unchoir.models.network.bandsplit import BandSplitNetwork


@pytest.fixture
def checkpoint(tmp_path, home):
    return make_checkpoint(tmp_path)


def assert_import_fails(unchoir, checkpoint, name="mine"):
    result = unchoir(*checkpoint.get_import_arguments(name))
    assert result.returncode and result.stderr.count("\n") == 1
    assert '"mine"' not in unchoir("models", "list", "--json").stdout
    return result.stderr


def test_models_command_import_list_and_remove_round_trip(unchoir, checkpoint):
    assert unchoir(*checkpoint.get_import_arguments("Mine"), "--int8").returncode == 0
    record = json.loads(unchoir("models", "list", "--json").stdout.splitlines()[-1])
    assert (record["name"], record["stems"], record["int8"]) == ("Mine", ["vocals", "instrumental"], True)
    assert "vocals, instrumental" in unchoir("models").stdout

    path = find_model("mine")
    original_bytes = path.read_bytes()
    assert b"site-packages" not in original_bytes and b"trunk.py" not in original_bytes
    assert "already installed" in unchoir(*checkpoint.get_import_arguments("MINE")).stderr
    assert path.read_bytes() == original_bytes

    assert unchoir("models", "remove", "mine").returncode == 0
    assert list(path.parent.iterdir()) == []
    assert unchoir("models", "remove", "mine").returncode == 1


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "x.onnx", "", "con", "two words"])
def test_import_with_invalid_name_fails(unchoir, checkpoint, name):
    assert "cannot name a model" in assert_import_fails(unchoir, checkpoint, name)


@pytest.mark.parametrize(
    ("key", "value", "expected_error"),
    [
        ("linear_transformer_depth", 1, "linear attention"),
        ("use_pope", True, "PoPE"),
        ("use_value_residual_learning", True, "value residual"),
        ("num_residual_streams", 4, "hyper-connection"),
        ("use_shared_bias", True, "model.use_shared_bias"),
        ("num_bands", 60, "is a BS RoFormer"),
        ("dim", 4096, "where the config needs [4096"),
        ("depth", 2, "lacks"),
        ("depth", "six", "model.depth must be an integer"),
        ("stereo", "no", "true or false"),
        ("freqs_per_bands", [8, 24], "do not divide"),
        ("num_stems", 4, "must name 4"),
    ],
)
def test_import_with_unsupported_config_reports_cause(unchoir, checkpoint, key, value, expected_error):
    checkpoint.document["model"][key] = value
    checkpoint.config_path.write_text(yaml.dump(checkpoint.document))
    assert expected_error in assert_import_fails(unchoir, checkpoint)


@pytest.mark.parametrize(
    ("key", "value", "expected_error"),
    [
        ("mask_estimators.0.segm.hyperace.weight", 0.0, "HyperACE"),
        ("mask_estimators.0.to_freqs.0.0.fno_blocks.weight", 0.0, "FNO"),
        ("layers.0.0.layers.0.0.to_value_residual_mix.weight", 0.0, "value residual"),
        ("layers.0.0.layers.0.0.novelty", 0.0, "unexpected weight layers.0.0.layers.0.0.novelty"),
        ("layers.0.1.layers.0.0.rotary_embed.freqs", 1.0, "not one table"),
        ("final_norm.gamma", float("nan"), "NaN or infinite"),
    ],
)
def test_import_with_unsupported_weights_reports_cause(unchoir, checkpoint, key, value, expected_error):
    torch.save(checkpoint.model.state_dict() | {key: torch.full([8], value)}, checkpoint.path)
    assert expected_error in assert_import_fails(unchoir, checkpoint)


def test_import_with_embedded_code_does_not_execute_it(unchoir, checkpoint, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": checkpoint.model.state_dict(), "extra": Payload()}, checkpoint.path)
    assert "contains code" in assert_import_fails(unchoir, checkpoint)
    checkpoint.config_path.write_text("model: !!python/object/apply:os.mkdir [ran]")
    assert "cannot be read as YAML" in assert_import_fails(unchoir, checkpoint)
    assert not (tmp_path / "ran").exists()


def test_import_with_corrupt_or_missing_file_reports_cause(unchoir, checkpoint):
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:5000])
    assert "corrupt" in assert_import_fails(unchoir, checkpoint)
    checkpoint.path.write_text("<html>Sign in</html>")
    assert "not a checkpoint" in assert_import_fails(unchoir, checkpoint)
    torch.save({"encoder.weight": torch.zeros(1)}, checkpoint.path)
    assert "not a BS- or Mel-Band RoFormer" in assert_import_fails(unchoir, checkpoint)
    checkpoint.path.unlink()
    assert "No such file" in assert_import_fails(unchoir, checkpoint)
    checkpoint.config_path.write_text("just words")
    assert "no `model` section" in assert_import_fails(unchoir, checkpoint)


def test_read_weights_in_any_container_returns_state_dict(checkpoint, tmp_path):
    state = checkpoint.model.state_dict()
    containers = [
        {"state": state},
        {"state_dict": {f"module.{key}": weight for key, weight in state.items()}},
        {"model_state_dict": state, "epoch": 3, "best_metric": np.float64(11.2)},
    ]
    paths = [tmp_path / f"{index}.ckpt" for index in range(len(containers))] + [tmp_path / "w.safetensors"]
    for content, path in zip(containers, paths, strict=False):
        torch.save(content, path)
    safetensors = pytest.importorskip("safetensors.torch")
    safetensors.save_file({key: weight.clone() for key, weight in state.items()}, paths[-1])
    for path in paths:
        np.testing.assert_equal(read_weights(path), {key: weight.numpy() for key, weight in state.items()})


def test_read_weights_from_bfloat16_safetensors_returns_float32(checkpoint, tmp_path):
    state = {key: weight.bfloat16() for key, weight in checkpoint.model.state_dict().items()}
    pytest.importorskip("safetensors.torch").save_file(state, tmp_path / "w.safetensors")
    weights = {key: torch.tensor(weight) for key, weight in read_weights(tmp_path / "w.safetensors").items()}
    torch.testing.assert_close(
        weights, {key: weight.float() for key, weight in state.items()}, atol=0, rtol=0
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_config_with_windows_encoding_matches_utf8(checkpoint, encoding):
    expected, text = read_config(checkpoint.config_path), checkpoint.config_path.read_text()
    assert "!!python/tuple" in text
    checkpoint.config_path.write_text(f"# für Gesang\n{text}", encoding, newline="\r\n")
    assert read_config(checkpoint.config_path) == expected


@pytest.mark.parametrize(
    ("training", "expected_names"),
    [
        ({"target_instrument": "vocals", "instruments": ["vocals", "bass", "drums"]}, "vocals instrumental"),
        ({"target_instrument": "other", "instruments": ["vocals", "other"]}, "other vocals"),
        ({"target_instrument": "No Reverb", "instruments": ["No Reverb", "reverb"]}, "no-reverb reverb"),
        ({"target_instrument": "../bass", "instruments": ["vocals", "bass", "drums"]}, "bass rest"),
        ({"instruments": ["rest"]}, "rest remainder"),
    ],
)
def test_parse_network_config_with_instruments_derives_stem_names(checkpoint, training, expected_names):
    config = parse_network_config(checkpoint.document | {"training": training}, is_mel=False)
    assert [*config.stems, config.remainder] == expected_names.split()


def test_catalogue_inline_config_matches_checkpoint_size():
    entry = CATALOGUE["kim-vocals"]
    with torch.device("meta"):
        network = BandSplitNetwork(parse_network_config(entry.config, is_mel=True))
    assert 0 < entry.size_bytes - 4 * sum(weight.numel() for weight in network.parameters()) < 500_000
