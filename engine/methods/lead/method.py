"""The `lead` method: aligns the guides to the recording, selects the voices, and separates them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.conditioning import NOTE_UNKNOWN, FrameConditioning
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.parts import ALL, parse_target
from unchoir.engine.guides.phoneme_inventory import SINGING
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.guides.spans import span_to_slice
from unchoir.engine.guides.targets import ALL_VOICES, VOICE_PARTS
from unchoir.engine.inference.metadata import BandSplitMetadata, read_metadata
from unchoir.engine.inference.onnx_session import open_model
from unchoir.engine.inference.registry import find_model
from unchoir.engine.inference.vocals import extract_vocals
from unchoir.engine.jobs.analysis import LeadAnalysis
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Separator
from unchoir.engine.methods.lead.analyzer import BUNDLED_MODEL, create_analyzer
from unchoir.engine.methods.lead.cache import PreviewCache, StageReporter, get_preview_cache
from unchoir.engine.methods.lead.classification import (
    FIXED_TARGETS,
    Classification,
    classify_recording,
    select_lead_target,
    select_voice_parts,
)
from unchoir.engine.methods.lead.corrections import ResolvedCorrections, resolve_corrections
from unchoir.engine.methods.lead.masking import VoiceMasker, VoiceSelector, separate_with_band_split
from unchoir.engine.methods.lead.mixes import build_mixes
from unchoir.engine.methods.lead.pitch_track import LeadTrack
from unchoir.engine.methods.lead.results import build_analysis, warn_low_confidence
from unchoir.engine.methods.lead.tracking_cache import TrackingCache

_VOCAL_EXTRACTION_FRACTION = 0.8
"""The fraction of the first pass's progress that `--after` takes."""


def create_separator(source: Source, request: Request, reporter: ProgressReporter) -> Separator:
    """Run the first pass of `request` over `source`, reporting to `reporter`."""
    return LeadSeparator(source, request, reporter)


class LeadSeparator(Separator):
    def __init__(self, source: Source, request: Request, reporter: ProgressReporter) -> None:
        self._request, self._reporter = request, reporter
        self._excerpt = request.get_frame_range(source.sample_rate, source.frame_count)
        path = find_model(request.model or BUNDLED_MODEL)
        self._is_band_split = isinstance(read_metadata(path), BandSplitMetadata)
        guides = load_guides(request, source, reporter)
        self._first_guide = guides[0] if guides else Guide()
        has_guide = any(guide.lyrics or guide.notes for guide in guides)
        if self._is_band_split and len(guides) > 1:
            raise UnchoirError(f"{path.stem} has no note conditioning, which --part all needs; omit --model")
        self._cache = get_preview_cache(source, request)

        alignment_start = _VOCAL_EXTRACTION_FRACTION if request.after else 0
        alignment_end = (1 + alignment_start) / 2 if has_guide else alignment_start
        self._valid_span: range | None = None
        """The samples that the model's input has, if not all."""
        if request.after:
            source = self._extract_vocals(
                source, request.after, bool(guides), StageReporter(reporter, 0, alignment_start)
            )
        stage = StageReporter(reporter, alignment_start, alignment_end)
        self._analyzer = create_analyzer(source, request.model, reporter.thread_count, stage.report_progress)
        network = self._analyzer.network
        self._model = open_model(path, reporter.thread_count) if self._is_band_split else network.model
        has_targets = not self._is_band_split and network.graph.has_targets
        if self._first_guide.target and not has_targets:
            raise UnchoirError(
                f"{path.stem} has no voice-part conditioning, so --part needs a score; omit --model"
            )
        if request.follow and not has_targets:
            raise UnchoirError(f"{path.stem} has no voice targets, which --follow needs; omit --model")
        self._can_correct = has_targets
        self._has_instrumental = request.instrumental and not request.after
        if self._has_instrumental and not (has_targets and ALL_VOICES in network.graph.targets):
            raise UnchoirError(
                f"{path.stem} has no all-voices target, which --instrumental needs; omit --model"
            )
        reporter.report_notice(f"running {path.stem} on {self._model.device}")
        if has_targets:
            is_tracking_reused = request.follow or len(guides) > 1
            network.tracking_cache = self._cache.tracking or (TrackingCache() if is_tracking_reused else None)
        no_alignment = Alignment(FrameConditioning.make_unknown(self._analyzer.frame_count))
        self._alignments = self._align_guides(guides, stage) if has_guide else [no_alignment]

        self._tracks: list[LeadTrack] = []
        self._target_uncertainty = 0.0
        self._voices = [VoiceSelector(alignment.frames) for alignment in self._alignments]
        names = [guide.part for guide in guides] if len(guides) > 1 else ["lead", "backing"]
        for index, guide in enumerate(guides):  # where a score's notes are not found, its part's name is used
            if has_targets and guide.notes and (part := parse_target(guide.part)) in VOICE_PARTS:
                self._voices[index] = VoiceSelector(self._alignments[index].frames, part)
        stage = StageReporter(reporter, alignment_end, 1)
        if has_targets and len(guides) <= 1 and not self._voices[0].target:
            names = self._select_targets(stage) or names
        elif has_targets and len(guides) > 1 and not (request.after or request.instrumental):
            self._detect_accompaniment(self._classify_recording(stage, is_sampled=True))
        self._corrections = ResolvedCorrections()
        if request.follow:
            lead = self._voices[0]
            self._corrections = resolve_corrections(
                request.follow, network, lead.guide, lead.target, self._excerpt, stage
            )
        self.stem_names = [*names, "instrumental"] if request.after or self._has_instrumental else names
        self.mixes = build_mixes(request, self.stem_names, names, self._first_guide.part)

    def _extract_vocals(
        self, song: Source, model_name: str, has_guides: bool, stage: StageReporter
    ) -> Source:
        """Return the vocals of `song`: only those of the excerpt, unless guides or corrections need all."""
        is_whole = has_guides or self._request.follow or self._cache.contains_result("vocals", None)
        if not is_whole and len(self._excerpt) < song.frame_count:
            self._valid_span = self._excerpt
        extract = partial(extract_vocals, song, model_name, stage, self._valid_span)
        vocals = self._cache.get_or_compute("vocals", self._valid_span, stage, extract)
        if self._valid_span:  # later stages depend on the excerpt
            self._cache = PreviewCache()
        return vocals

    def _align_guides(self, guides: Sequence[Guide], stage: StageReporter) -> list[Alignment]:
        """Return the alignment of each of `guides`."""
        from unchoir.engine.guides.alignment.aligner import align_guides  # it imports numba

        analyzer, cache, language = self._analyzer, self._cache, self._request.language

        def compute_alignments() -> list[Alignment]:
            analyzer.unguided_posteriors = cache.unguided_posteriors
            try:
                return align_guides(guides, analyzer, language, stage)
            finally:  # also if a newer preview has cancelled this one
                cache.unguided_posteriors = analyzer.unguided_posteriors

        alignments = cache.get_or_compute("alignment", (guides, language), stage, compute_alignments)
        if len(guides) > 1 and not any(alignment.notes or alignment.words for alignment in alignments):
            raise UnchoirError(
                f"{analyzer.source.name}: no part of {guides[0].notes_source} matches the audio"
            )
        return alignments

    def _select_targets(self, stage: StageReporter) -> list[str]:
        """Give a target to each voice that notes do not identify. Returns the stem names for `--part all`."""
        guide, requested_part = self._alignments[0].frames, self._first_guide.target
        if not requested_part and (guide.notes != NOTE_UNKNOWN).mean() > 0.5:
            return []
        if requested_part in FIXED_TARGETS:
            self._voices = [VoiceSelector(guide, FIXED_TARGETS[requested_part])]
            return []
        network = self._analyzer.network
        network.tracking_cache = network.tracking_cache or TrackingCache()
        classification = self._classify_recording(stage, len(self._excerpt) < network.grid.source.frame_count)
        if requested_part == ALL:
            parts = select_voice_parts(classification, self._reporter)
            self._voices = [VoiceSelector(guide, target) for target in parts.values()]
            self._detect_accompaniment(classification)
            return list(parts)
        self._voices = [
            VoiceSelector(guide, select_lead_target(requested_part, classification, self._reporter))
        ]
        if not requested_part:
            self._target_uncertainty = 0.5 - abs(classification.soloist_probability - 0.5)
        return []

    def _classify_recording(self, stage: StageReporter, is_sampled: bool) -> Classification:
        network, guide = self._analyzer.network, self._alignments[0].frames
        if guide.phonemes.max() <= SINGING:  # activity marks alone bias the classifier towards a soloist
            guide = FrameConditioning.make_unknown(len(guide.phonemes))
        key = guide.phonemes.tobytes()
        is_sampled = is_sampled and not self._cache.contains_result("classes", (key, False))
        classify = partial(
            classify_recording, network, guide, self._valid_span, is_sampled, stage.report_progress
        )
        return self._cache.get_or_compute("classes", (key, is_sampled), stage, classify)

    def _detect_accompaniment(self, classification: Classification) -> None:
        if classification.has_accompaniment and not (self._request.after or self._has_instrumental):
            self._reporter.report_notice("found an accompaniment, which goes to the instrumental stem")
            self._has_instrumental = True

    def separate_blocks(self, blocks: Iterator[Samples]) -> Iterator[Sequence[Samples]]:
        """Yield the stems of `blocks`. The model needs their context, so it reads from the source instead."""
        input_position = output_position = self._excerpt.start
        for stems in self._separate_voices():
            frame_count = len(stems[0])
            if self._request.after:
                stems.append(self._analyzer.source.read(output_position, frame_count) - sum(stems))
            output_position += frame_count
            while input_position < output_position:
                input_position += len(next(blocks))
            yield stems

    def _separate_voices(self) -> Iterator[list[Samples]]:
        if self._is_band_split:
            guide, raise_if_cancelled = self._voices[0].guide, partial(self._reporter.report_progress, 0.0)
            source, frame_rate = self._analyzer.source, self._analyzer.frame_rate
            return separate_with_band_split(
                self._model, guide, frame_rate, source, self._excerpt, raise_if_cancelled
            )
        self._tracks = [self._create_track() for _ in self._voices]
        masker = VoiceMasker(
            self._analyzer.network,
            self._voices,
            self._tracks,
            self._corrections.voices,
            self._has_instrumental,
            self._cache.uncorrected_windows if self._request.duration is not None else None,
        )
        return masker.separate_excerpt(self._excerpt)

    def _create_track(self) -> LeadTrack:
        frame_rate, sample_rate = self._analyzer.frame_rate, self._analyzer.source.sample_rate
        frames = span_to_slice(
            (self._excerpt.start / sample_rate, self._excerpt.stop / sample_rate), frame_rate
        )
        return LeadTrack(self._analyzer.frame_count, frame_rate, frames, self._target_uncertainty)

    def _get_track(self) -> LeadTrack:
        """Return the first voice's corrected track. Unless separation filled it, that takes a pass."""
        if not self._tracks:
            self._tracks = [self._create_track()]
            self._analyzer.track_lead(
                self._voices[0].guide, self._voices[0].target, self._excerpt, self._tracks[0]
            )
        for voice in self._corrections.voices:
            self._tracks[0].apply_correction(voice.span, voice.pitch)
        return self._tracks[0]

    def get_analysis(self) -> LeadAnalysis:
        """Return the analysis of the first voice."""
        target, track = self._voices[0].target, self._get_track()
        return build_analysis(
            self._first_guide, self._alignments[0], target, track, self._model, self._corrections.results
        )

    def build_extra_files(self) -> Mapping[str | Path, bytes]:
        """Warn of a lead's low-confidence spans, and return the exported guides."""
        alignment, track = self._alignments[0], self._get_track()
        if len(self._voices) == 1:
            warn_low_confidence(track, self._can_correct, self._reporter)
        if not (self._request.export_melody or self._request.export_lyrics or self._request.karaoke):
            return {}
        from unchoir.engine.methods.lead.exports import export_guides  # the writers take long to import

        tracks = dict(zip(self.stem_names, self._tracks, strict=False))
        return export_guides(
            self._request,
            alignment,
            tracks,
            self._analyzer.source.duration_seconds,
            self._reporter,
            self._first_guide.lyrics,
        )
