"""From LiDAR features to scatterers and a multipath channel."""
