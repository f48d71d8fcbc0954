"""From front-end features to each vehicle's next beam."""
