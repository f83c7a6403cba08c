"""Streamed reading and writing, resampling and the STFT."""
