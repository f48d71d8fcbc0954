# The fields of LearnedSettings in learned_beams.py.
temperature: 0.5
least_chance: 0.02
