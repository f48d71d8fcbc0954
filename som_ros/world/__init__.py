"""The scene that the LiDARs show, in the site's frame."""
