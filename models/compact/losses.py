"""The losses of the compact network's tracker. Training examples label every voice, not only the lead."""

import torch
from torch import Tensor
from torch.nn import functional

from unchoir.engine.guides.phoneme_inventory import INVENTORY, SINGING
from unchoir.models.compact.candidates import compute_gaussian
from unchoir.models.compact.grid import make_pitch_axis, shift_frames
from unchoir.models.compact.network import Tracking

LOSS_WEIGHTS = {"salience": 25.0, "choice": 1.5, "guess": 0.5, "presence": 1.0, "tuning": 3.0}
LOSS_WEIGHTS |= {"phonemes": 0.7, "unpitched": 0.2, "anyone": 2.0, "links": 0.3, "classes": 0.7}
_TARGET_WEIGHTS = (1.4, 0.9, 0.5, 0.5, 0.5, 0.5)
"""For each of TRACKED_TARGETS."""
_LABEL_SMOOTHING = 0.04


def compute_tracker_losses(
    tracking: Tracking,
    pitches: Tensor,
    voice_phonemes: Tensor,
    guide_phonemes: Tensor,
    voice_indices: Tensor,
    classes: Tensor,
) -> dict[str, Tensor]:
    """Return the unweighted losses of `tracking`, which was computed with `guide_phonemes`.

    `pitches` and `voice_phonemes` label each voice, as (batch, time, voices), with the lead first.
    `voice_indices` is (batch, tracked targets) and `classes` (batch, 2); both are -1 where undefined.
    """
    tracks = tracking.tracks
    salience = compute_gaussian((make_pitch_axis(pitches.device) - pitches[..., None]).abs().amin(2), 0.3)

    distance = (tracking.coarse_pitch[..., None] - pitches[:, :, None]).abs()
    is_match = (distance < 0.8) & (distance < distance.amin(2, keepdim=True) + 0.15)
    nearest_voice = distance.argmin(-1)
    is_present = is_match.any(-1)

    all_indices = torch.arange(is_match.shape[-1], device=is_match.device)
    is_target = voice_indices[:, None, None, None] == all_indices[:, None]
    expected = (torch.cat((is_match, pitches[:, :, None] == 0), 2)[..., None] & is_target).any(3)
    choice_loss, guess_loss = (
        _compute_choice_loss(logits, expected) for logits in (tracks.lead, tracks.initial_lead)
    )
    # In a unison the label is the lead's pitch, because the lead's comb filter uses it.
    error = tracking.pitch - pitches.gather(-1, nearest_voice * ~is_match[..., 0])
    voiced_phoneme = voice_phonemes.gather(-1, nearest_voice)
    any_phonemes = _encode_one_hot(voice_phonemes).any(2)
    is_lead = (voice_indices[:, :2] == 0).any(-1, keepdim=True)
    is_unguided = (guide_phonemes <= SINGING) & (voice_phonemes[..., 0] != SINGING) & is_lead
    smoothed_classes = classes * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / 2
    return {
        "salience": functional.binary_cross_entropy_with_logits(tracking.salience, salience),
        "choice": choice_loss,
        "guess": guess_loss,
        "presence": functional.binary_cross_entropy_with_logits(tracking.presence, is_present.float()),
        "tuning": _compute_weighted_mean(error.abs(), is_present * (1 + 2 * is_match[..., 0])),
        "phonemes": _compute_weighted_mean(
            _compute_cross_entropy(tracks.phonemes[:, :, :-1], voiced_phoneme),
            is_present * (voiced_phoneme > SINGING) * (1 + is_match[..., 0]),
        ),
        "unpitched": _compute_weighted_mean(
            _compute_cross_entropy(tracks.unpitched_phonemes, voice_phonemes[..., 0]),
            is_unguided * (0.1 + (pitches[..., 0] == 0)),
        ),
        "anyone": _compute_weighted_mean(
            functional.binary_cross_entropy_with_logits(
                tracks.phonemes[:, :, -1], any_phonemes.float(), reduction="none"
            ).mean(-1),
            ~any_phonemes[..., SINGING],
        ),
        "classes": _compute_weighted_mean(
            functional.binary_cross_entropy_with_logits(
                tracking.pool_classes(), smoothed_classes, reduction="none"
            ),
            classes >= 0,
        ),
        "links": torch.stack([_compute_link_loss(is_match, *link) for link in tracks.links[1::2]]).mean(),
    }


def _compute_choice_loss(logits: Tensor, expected: Tensor) -> Tensor:
    """Both are (batch, time, token, target). A frame with no `expected` token does not count."""
    losses = (-((logits.softmax(2) * expected).sum(2) + 1e-5).log() * expected.any(2)).mean((0, 1))
    return torch.stack([loss * weight for loss, weight in zip(losses, _TARGET_WEIGHTS, strict=False)]).sum()


def _compute_link_loss(is_match: Tensor, dilation: int, attention: Tensor) -> Tensor:
    """The earlier and the later tap, `dilation` frames away, should attend to the same voice."""
    voice_bits = (is_match * 2 ** torch.arange(is_match.shape[-1], device=is_match.device)).sum(-1).int()
    neighbour_bits = torch.stack((shift_frames(voice_bits, -dilation), shift_frames(voice_bits, dilation)), 2)
    is_same_voice = (voice_bits[:, :, None, :, None] & neighbour_bits[:, :, :, None]) > 0
    losses = -((attention[:, :, ::2, :-1, :-1] * is_same_voice).sum(-1) + 1e-4).log()
    return _compute_weighted_mean(losses, is_same_voice.any(-1))


def _compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -(logits.log_softmax(-1) * _encode_one_hot(labels)).sum(-1)


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1)


def _encode_one_hot(phonemes: Tensor) -> Tensor:
    return phonemes[..., None] == torch.arange(len(INVENTORY), device=phonemes.device)
