"""Other people's detection models, made into detectors for the camera front-end."""
