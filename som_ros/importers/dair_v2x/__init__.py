"""DAIR-V2X-C: a pole and a car at real crossings, with the labels of its authors."""
