import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from unchoir.engine import separate
from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.engine.inference.metadata import read_metadata
from unchoir.engine.inference.onnx_session import open_model
from unchoir.engine.inference.registry import find_model
from unchoir.models.compact import export
from unchoir.models.data.corpus import Corpus
from unchoir.models.data.example import Guidance
from unchoir.models.export.bandsplit import save_network
from unchoir.models.export.graph import write_graph
from unchoir.models.export.optimization import join_graphs, loop_over_inputs
from unchoir.models.export.trace import trace_module
from unchoir.models.network.bandsplit import BandSplitNetwork
from unchoir.models.network.config import BandSplitConfig, TrunkConfig
from unchoir.models.training import presets, replay, validation
from unchoir.models.training.datasets import DataOptions, load_datasets
from unchoir.models.training.muon import Muon
from unchoir.models.training.replay import generate_batches
from unchoir.models.training.trainer import Schedule, Trainer

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def single_validation_example(monkeypatch):
    monkeypatch.setattr(validation, "_EXAMPLE_COUNT", 1)


@pytest.fixture(scope="module")
def datasets(recordings, tmp_path_factory):
    corpus = Corpus(24_000, tmp_path_factory.mktemp("analysed"))
    return load_datasets(corpus, DataOptions(recordings / "voices"))


def load_songs(recordings, sample_rate, cache_directory):
    options = DataOptions(multitracks_directory=recordings / "songs")
    return load_datasets(Corpus(sample_rate, cache_directory), options).training


@pytest.mark.slow
def test_trainer_after_interruption_resumes_to_identical_weights(datasets, tmp_path, monkeypatch):
    monkeypatch.setattr("unchoir.models.training.trainer._SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("unchoir.models.training.compact_task._TRACKED_FRAME_COUNT", 48)
    monkeypatch.setattr("unchoir.models.training.compact_task._MASKED_FRAME_COUNT", 24)

    class InterruptingSource:
        example_count = 0

        def generate_example(self, *arguments):
            self.example_count += 1
            if self.example_count == 3:
                raise KeyboardInterrupt
            return datasets.training.generate_example(*arguments)

    def train_weights(directory_name, source):
        torch.manual_seed(0)
        task = presets.create_preset_task("compact")
        task.batch_size = 1
        trainer = Trainer(task, tmp_path / directory_name, CPU)
        trainer.train_network(source, datasets.held_out, Schedule(4), print)
        return torch.cat([weight.flatten() for weight in trainer.averaged_network.parameters()])

    with pytest.raises(KeyboardInterrupt):
        train_weights("killed", InterruptingSource())
    assert torch.equal(
        train_weights("killed", InterruptingSource()), train_weights("whole", datasets.training)
    )


def test_generate_batches_with_workers_and_replay_resumes_exactly(datasets, monkeypatch):
    monkeypatch.setattr(replay, "_CHUNKS_PER_REUSE", 8)
    task = presets.create_preset_task("compact")
    task.batch_size, task.batch_builder = 2, replace(task.batch_builder, sample_count=24_000)

    def list_mixtures(steps, worker_count):
        batches = generate_batches(task, datasets.training, steps, 5, worker_count, 2, CPU)
        return [batch.lead + batch.backing for batch in batches]

    uninterrupted, resumed = list_mixtures(range(12), 0), list_mixtures(range(9, 12), 2)
    assert torch.equal(torch.stack(uninterrupted[9:]), torch.stack(resumed))
    # More distinct examples than steps, but fewer than were drawn, so some were replayed.
    assert 12 < len(torch.cat(uninterrupted).unique(dim=0)) < 24


def test_muon_batched_update_matches_separate_updates():
    torch.manual_seed(0)
    batched_weights = [torch.randn(shape, requires_grad=True) for shape in ((40, 32), (32, 48), (40, 32))]
    separate_weights = [weight.detach().clone().requires_grad_() for weight in batched_weights]
    initial = [weight.detach().clone() for weight in batched_weights]
    for weight, copy in zip(batched_weights, separate_weights, strict=True):
        weight.grad = copy.grad = torch.randn_like(weight)
        Muon([copy], 0.1, 0, 0.9).step()
    Muon(batched_weights, 0.1, 0, 0.9).step()
    for weight, copy, initial_weight in zip(batched_weights, separate_weights, initial, strict=True):
        assert torch.allclose(weight, copy, atol=1e-5)
        singular_values = torch.linalg.svdvals(initial_weight - weight) / (
            0.1 * 0.2 * max(weight.shape) ** 0.5
        )
        assert 0.6 < singular_values.min() <= singular_values.max() < 1.25


@pytest.mark.slow
def test_train_command_fine_tuning_exports_model_matching_pytorch(
    unchoir, recordings, datasets, tmp_path, monkeypatch
):
    monkeypatch.setattr("unchoir.models.training.compact_task._TRACKED_FRAME_COUNT", 256)
    float_graphs = []

    def record_graph(*arguments):
        graph = trace_module(*arguments)
        float_graphs.append(deepcopy(graph))
        return graph

    monkeypatch.setattr(export, "trace_module", record_graph)
    command = ["train", "--multitracks", recordings / "songs", "--threads", 1]
    result = unchoir(*command, "--from", "lead", "--steps", 2, "--batch", 1)
    assert result.returncode == 0, result.stderr
    assert "held out: jazz/two" in result.stdout
    melody_score = float(re.search(r"in dB: .* melody (\S+),", result.stdout)[1])
    assert melody_score > 8  # only reachable from the bundled weights
    assert len(list((tmp_path / "runs/lead").glob("events.out.tfevents.*"))) == 1

    task, path = presets.load_model_task(find_model("lead")), tmp_path / "runs/lead/lead.onnx"
    average = torch.load(tmp_path / "runs/lead/state.pt")["average"]
    weights = export.load_compact(path).state_dict()
    assert all(torch.equal(weights[name], weight.half().float()) for name, weight in average.items())
    tracker, masker = export.ExportedTracker(task.network.config), export.ExportedMasker(task.network.config)
    for module in (tracker, masker):
        module.eval().requires_grad_(False).load_state_dict(weights)
    batch_builder = replace(task.batch_builder, guidance_weights={Guidance.PHONEMES | Guidance.MELODY: 1})
    batch = batch_builder.build_batch(datasets.training, np.random.default_rng(3), 1)
    spectrum = torch.stft(
        batch.lead + batch.backing, 2304, 576, window=torch.hann_window(2304), return_complex=True
    )
    spectrum = torch.view_as_real(spectrum.transpose(1, 2).contiguous())
    inputs = {"spectrum": spectrum, "phonemes": batch.phonemes, "notes": batch.notes}
    expected = dict(zip(export.TRACKER_OUTPUT_NAMES, tracker(**inputs), strict=True))
    segment = {"spectrum": spectrum * expected["gain"], "phonemes": batch.phonemes}
    segment |= {name: expected[name] for name in ("tokens", "pitch", "presence")}
    segment = {f"segment_{name}": tensor[:, :100] for name, tensor in segment.items()}
    segment["segment_weights"] = expected["weights"][0, :100, :, [0, -1]].permute(2, 0, 1)
    segment |= {"is_all_voices": torch.arange(2.0)[:, None, None], "accompaniment": torch.ones(1, 1, 1)}
    expected["mask"] = masker(*(tensor.expand(2, *tensor.shape[1:]) for tensor in segment.values()))

    loop_over_inputs(float_graphs[1], ("segment_weights", "is_all_voices"))
    float_settings = read_metadata(path).settings | {"optimized": False}
    write_graph(join_graphs(float_graphs, "float"), float_settings, tmp_path / "float.onnx")
    feed = {name: tensor.numpy() for name, tensor in (inputs | segment).items()}
    float_outputs, int8_outputs = (open_model(file, 1).run(feed) for file in (tmp_path / "float.onnx", path))
    for name, tensor in expected.items():
        assert compute_sdr(tensor.float().numpy(), float_outputs[name].astype(np.float32)) > 60, name
    for name in ("voices", "any_phonemes", "mask"):  # the order of the tokens may differ
        assert compute_sdr(expected[name].numpy(), int8_outputs[name]) > 15, name

    wrong_network = unchoir(*command, "--preset", "paper-audio")
    assert wrong_network.returncode == 1
    assert "belongs to another network" in wrong_network.stderr
    wrong_origin = unchoir(*command, "--steps", 2)
    assert wrong_origin.returncode == 1
    assert "contains a run that started with --from lead" in wrong_origin.stderr


@pytest.mark.parametrize(("name", "label_count"), [("paper", 37), ("paper-activity", 3), ("paper-audio", 0)])
def test_paper_presets_config_matches_published_network(name, label_count):
    config, _ = presets.PAPER_PRESETS[name]
    with torch.device("meta"):
        network = BandSplitNetwork(config)
    assert (len(config.bands), config.trunk.dim, config.trunk.depth, config.trunk.heads) == (62, 192, 6, 8)
    assert (config.rate, config.n_fft, config.hop, config.chunk) == (48_000, 2048, 512, 131_584)
    assert (config.labels, len(network.trunk.films)) == (label_count, 7 if label_count else 0)


@pytest.mark.slow
def test_paper_preset_overfitted_to_batch_separates_it_in_engine(recordings, tmp_path):
    torch.manual_seed(0)
    task, rng = presets.create_preset_task("paper"), np.random.default_rng(0)
    songs = load_songs(recordings, 48_000, tmp_path)
    batch = replace(task.batch_builder, sample_count=4096).build_batch(songs, rng, 1)
    (optimizer,) = task.create_optimizers()
    losses = []
    for _ in range(25):
        loss = sum(task.compute_losses(batch).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 3

    task.export_model(task.network.eval(), tmp_path / "paper.onnx")
    with torch.no_grad():
        expected = task.estimate_lead(task.network, batch._replace(phonemes=batch.phonemes * 0))[0].numpy()
    mixture = (batch.lead + batch.backing)[0].numpy()
    lead = separate(mixture, rate=48_000, model=tmp_path / "paper.onnx").stems["lead"]
    assert compute_sdr(expected, lead) > 40
    assert compute_sdr(batch.lead[0].numpy(), lead) > compute_sdr(batch.lead[0].numpy(), mixture) + 3


@pytest.mark.slow
def test_load_model_task_on_imported_checkpoint_adds_trainable_identity_film(recordings, tmp_path):
    sizes = {
        "rate": 16_000,
        "n_fft": 256,
        "window": 256,
        "hop": 64,
        "chunk": 4096,
        "bands": ((0, 30), (30, 129)),
    }
    trunk = TrunkConfig(16, 1, heads=1, dim_head=8)
    imported = BandSplitNetwork(BandSplitConfig(trunk, stems=("drums", "vocals"), channels=2, **sizes))
    save_network(imported, tmp_path / "song.onnx")
    task, rng = presets.load_model_task(tmp_path / "song.onnx"), np.random.default_rng(0)
    songs = load_songs(recordings, 16_000, tmp_path)
    batch = task.batch_builder.build_batch(songs, rng, 2)

    stereo = (batch.lead + batch.backing)[:, None].expand(-1, 2, -1)
    assert torch.allclose(task.estimate_lead(task.network, batch), imported.separate(stereo)[:, 1].mean(1))
    sum(task.compute_losses(batch).values()).backward()
    assert all(film.to_scale_and_bias.weight.grad.any() for film in task.network.trunk.films)
