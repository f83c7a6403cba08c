"""Tracks each voice through time, predicts its phonemes, and selects the lead."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unchoir.engine.guides.conditioning import NOTE_REST
from unchoir.engine.guides.phoneme_inventory import INVENTORY, SINGING
from unchoir.models.compact.candidates import CANDIDATE_COUNT, Candidates, compute_gaussian
from unchoir.models.network.trunk import Film

_KEY_DIM, _VALUE_DIM, _NORM_EPSILON = 16, 48, 1e-6
_EMBEDDED_TARGET_COUNT = 2
"""The soloist and the top voice get a voice embedding. Pitch suffices to distinguish a choir's parts."""


class Tracks(NamedTuple):
    """Tensors are (batch, time, CANDIDATE_COUNT + 1, ...)."""

    tokens: Tensor
    lead: Tensor
    """(batch, time, token, target): logits over the tokens, for each target."""
    initial_lead: Tensor
    """The same logits before the last stage."""
    phonemes: Tensor
    """Logits inferred without the guide. The unpitched token's are independent: any voice sings it."""
    unpitched_phonemes: Tensor
    """(batch, time, inventory): logits of what the lead sings if it has no pitch."""
    links: list[tuple[int, Tensor]]
    """For each layer, its dilation in frames and its attention."""


class TrackAttention(nn.Module):
    """A dilated convolution along a voice: attention picks the token that each of its three taps reads."""

    def __init__(self, dim: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.RMSNorm(dim, _NORM_EPSILON)
        self.project = nn.Linear(dim, 4 * _KEY_DIM + _VALUE_DIM, bias=False)
        self.mix = nn.Sequential(nn.Linear(dim + 3 * _VALUE_DIM, 2 * dim), nn.SiLU(), nn.Linear(2 * dim, dim))
        side_prior = [4 / dilation**0.3, -1.0, 0.0, 2.0]
        priors = torch.tensor([side_prior, [-3.0, 0.0, 0.5, 3.0], side_prior])
        self.prior = nn.Parameter(priors.T[..., None, None])

    def forward(self, x: Tensor, pitch: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
        """Return the updated tokens `x`, and attention as (batch, time, 3 taps, token, token)."""
        normalized = self.norm(x)
        queries, keys, values = self.project(normalized).split((3 * _KEY_DIM, _KEY_DIM, _VALUE_DIM), -1)
        queries = queries.unflatten(-1, (3, -1)).transpose(2, 3)
        keys, values = self._stack_taps(keys), self._stack_taps(values)
        interval = self._stack_taps(pitch)[:, :, :, None] - pitch[:, :, None, :, None]
        unison_weight, distance_weight, direction_weight, presence_weight = self.prior
        prior = (
            unison_weight / (1 + interval.square())
            + distance_weight * interval.abs().clamp_max(12) / 4
            + direction_weight * interval.clamp(-4, 4) / 4
            + presence_weight * self._stack_taps(presence)[:, :, :, None]
        )
        attention = ((queries @ keys.transpose(-1, -2)) * _KEY_DIM**-0.5 + prior).softmax(-1)
        attended = (attention.to(values.dtype) @ values).transpose(2, 3).flatten(3)
        return x + self.mix(torch.cat((normalized.to(attended.dtype), attended), -1)), attention

    def _stack_taps(self, x: Tensor) -> Tensor:
        frame_count = x.shape[1]
        offsets = torch.arange(-1, 2, device=x.device) * self.dilation
        frames = torch.arange(frame_count, device=x.device)[:, None] + offsets
        taps = x.index_select(1, frames.flatten().clamp_min(0).clamp_max(frame_count - 1))
        return torch.unflatten(taps, 1, (-1, 3))


class Tracker(nn.Module):
    """Three stages: encode each voice; estimate the lead with the guide; refine with its embedding."""

    def __init__(
        self, dim: int, condition_dim: int, reaches: tuple[tuple[int, ...], ...], target_count: int
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.ModuleList(TrackAttention(dim, dilation) for dilation in stage) for stage in reaches
        )
        self.phonemes = nn.Sequential(nn.RMSNorm(dim, _NORM_EPSILON), nn.Linear(dim, len(INVENTORY)))
        self.film = Film(condition_dim, dim)
        self.from_guide = nn.Linear(8, dim)
        self.guess_norm, self.norm = nn.RMSNorm(dim, _NORM_EPSILON), nn.RMSNorm(dim, _NORM_EPSILON)
        self.guess, self.lead = nn.Linear(dim, target_count), nn.Linear(dim, target_count)
        self.from_portrait = nn.Linear(min(target_count, _EMBEDDED_TARGET_COUNT) * dim, 2 * dim)
        self.from_guess = nn.Linear(4 * target_count, dim)
        self.unpitched_phonemes = nn.Linear(dim, len(INVENTORY))
        nn.init.zeros_(self.from_portrait.weight)

    def forward(
        self, x: Tensor, candidates: Candidates, phonemes: Tensor, notes: Tensor, condition: Tensor
    ) -> Tracks:
        """Track the tokens `x` of `candidates`. `condition` embeds the guide's `phonemes`."""
        pitch = functional.pad(candidates.pitch, (0, 1))
        presence = functional.pad(candidates.presence, (0, 1), value=0.5)
        links: list[tuple[int, Tensor]] = []

        def run_stage(stage_index: int, x: Tensor) -> Tensor:
            for layer in self.stages[stage_index].children():
                assert isinstance(layer, TrackAttention)
                x, attention = layer(x, pitch, presence)
                links.append((layer.dilation, attention))
            return x

        x = run_stage(0, x)
        phoneme_logits = self.phonemes(x).float()
        guide_features = _compute_guide_features(phoneme_logits.detach(), pitch, presence, phonemes, notes)
        x = run_stage(1, self.film(x, condition[:, :, None]) + self.from_guide(guide_features))
        normalized = self.guess_norm(x)
        initial_lead = self.guess(normalized).float()
        x = self.norm(run_stage(2, self._condition_on_targets(x, normalized, initial_lead.softmax(2), pitch)))
        unpitched = self.unpitched_phonemes(x[:, :, CANDIDATE_COUNT]).float()
        return Tracks(x, self.lead(x).float(), initial_lead, phoneme_logits, unpitched, links)

    def _condition_on_targets(
        self, x: Tensor, normalized: Tensor, initial_lead: Tensor, pitch: Tensor
    ) -> Tensor:
        """Condition every token on each target's voice embedding and mean pitch, from confident frames."""
        pitch = pitch[..., None]
        weight = initial_lead.detach() ** 3 * (pitch > 0)
        weight = weight / (weight.sum((1, 2), keepdim=True) + 1)
        embeddings = weight[..., :_EMBEDDED_TARGET_COUNT].flatten(1, 2).mT @ normalized.flatten(1, 2)
        scale, bias = self.from_portrait(embeddings.flatten(1)[:, None, None]).chunk(2, -1)
        interval = (pitch - (weight * pitch).sum((1, 2), keepdim=True)) * (pitch > 0) / 6
        pitch_features = (interval.clamp(-3, 3), compute_gaussian(interval, 1))
        features = torch.cat((*pitch_features, 2 * initial_lead, initial_lead.square()), -1)
        output: Tensor = x + normalized * scale + bias + self.from_guess(features)
        return output


def _compute_guide_features(
    phoneme_logits: Tensor, pitch: Tensor, presence: Tensor, phonemes: Tensor, notes: Tensor
) -> Tensor:
    """Return features of each token's agreement with `phonemes` and `notes`; 0 where unguided."""
    guide_indices = phonemes[:, :, None, None].expand(-1, -1, CANDIDATE_COUNT + 1, 1)
    probability = phoneme_logits.softmax(-1).gather(-1, guide_indices)[..., 0] + 0.003
    mean_probability = (probability * presence).sum(-1, keepdim=True) / presence.sum(-1, keepdim=True)
    has_phoneme = (phonemes > SINGING)[..., None] * (pitch > 0)
    has_note = (notes > NOTE_REST)[..., None] * (pitch > 0)
    interval = pitch - notes[..., None]
    return torch.stack(
        (
            has_phoneme * probability * 3,
            has_phoneme * (probability.log() / 2 + 1),
            has_phoneme * (probability / mean_probability).log(),
            has_note * compute_gaussian(interval, 0.5) * 3,
            has_note * compute_gaussian(interval, 1.5) * 3,
            has_note * interval.clamp(-3, 3) / 3,
            has_note * 1.0,
            (notes == NOTE_REST)[..., None] * torch.ones_like(pitch) * 2,
        ),
        -1,
    )
