# For --params. The path is relative to where the command runs.
beam_predictor:
  ros__parameters:
    scheme_settings: examples/learned_beams.yaml
