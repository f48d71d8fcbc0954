"""Wireless InSite: a whole project as a bag, or its paths joined to an AirSim recording.

A project's bag has the project's frame as `map`, and its source is `simulated`. Point 1 of transmitter set 6
becomes the fixed terminal `tx6_1`, and the car that visits its receivers is `rx6_1`. Links come one at a
time, evenly spread in the order of transmitters, receiver sets and receivers. Each takes about 350 kB. Of
several study areas with results, the first active one is taken.

The limits are:
- A `.setup`, `.txrx` or feature: 64 MiB; all features together 256 MiB; 1,000 corners to a face.
- A file of paths: 1 GiB, a million receivers, and 4 MiB for one. Only those that are needed are parsed.
- A bag: 50,000 links, 256 transmitters, and routes of 100 km.

On all links of three public projects, the geometry as it is read gives InSite's line of sight on 98.7% of
2,271 links (Los Angeles), 98.8% of 2,624 (Brooklyn) and all of 3,145 (Rosslyn). Direct paths are within
0.015 dB of free space. The first two were traced with InSite's adjacent path generation, which is the likely
cause of the rest: their results have lines of sight into buildings, and lack some across open ground.

Two more public projects, with half-wave dipoles and vehicles as objects at 28 and 60 GHz, have all their
reflections on a face. Only made-up projects, from test/insite_files.py, have tested `cir` results, foliage,
turned antennas, losses, unknown antennas and features with origins of their own. The short dipole and a
stated peak `gain` have not been tested.
"""
