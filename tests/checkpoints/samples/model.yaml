audio:
  chunk_size: 6600
  hop_length: 441
  sample_rate: 16000
model:
  depth: 1
  dim: 32
  dim_head: 16
  freq_transformer_depth: 1
  freqs_per_bands: !!python/tuple
  - 5
  - 12
  heads: 1
  mlp_expansion_factor: 1
  num_stems: 1
  stereo: true
  stft_hop_length: 8
  stft_n_fft: 32
  stft_win_length: 32
  time_transformer_depth: 1
training:
  instruments:
  - Vocals
  - other
  target_instrument: Vocals
