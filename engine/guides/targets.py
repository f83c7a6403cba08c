"""The voices that a lead model can be conditioned on. Model files store these names."""

SOLOIST = "soloist"
"""The singer whom the guide describes or, if the guide is ambiguous, the soloist over backing voices."""
TOP_VOICE = "top"
"""The highest part of an ensemble of equals, such as a choir or a duet."""
VOICE_PARTS = ("soprano", "alto", "tenor", "bass")
ALL_VOICES = "voices"
"""Every singer, without the accompaniment."""

TRACKED_TARGETS = (SOLOIST, TOP_VOICE, *VOICE_PARTS)
"""The targets that are one voice, in the order of the tracker's output heads."""
TARGETS = (*TRACKED_TARGETS, ALL_VOICES)
