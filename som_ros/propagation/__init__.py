"""The paths between two antennas, through a geometry.

The paths are:
- Direct: free space, by Friis.
- Up to three reflections, of which the ground may be one: images, with ITU-R P.2040's slab coefficients times
  sqrt(1 - S^2), where S is the scattering coefficient. The ground reflects where the way over the height
  field is shortest. Clutter does not reflect.
- One diffraction, with up to two reflections: UTD, in the light too: Kouyoumjian and Pathak's coefficients,
  weighted by the faces' reflections after Luebbers and Holm, in a reciprocal form.
- Diffuse, of first order: Lambert's law on faces, terrain and crowns. A surface scatters S^2 of what it
  reflects, averaged over the two ends' angles, which keeps the link reciprocal.
- Over the top: up to three knife edges in the link's vertical plane, by Deygout's method. It is added if the
  terrain is the worst obstacle, if a blocked link has no specular or diffracted path, or if it is 6 dB over
  all the rest.

Gases, rain and foliage weaken every leg. Nothing passes through a face.

Walls are concrete and the ground is asphalt, by ITU-R P.2040. Outside its bands a material keeps its nearest
value. People are dry skin, by Gabriel's model. Gases follow P.676 line by line at sea level, and rain follows
P.838 for vertical polarisation. Foliage follows the dual-slope model of P.833's editions 3 and 4 for trees in
leaf, held constant above 60 GHz. Its coefficients have not been checked against the Recommendation's text.
The scattering coefficients of surfaces and crowns are estimates.

The limits are:
- A geometry has at most 20,000 faces, 40,000 edges, 2,000 crowns and 2,048 by 2,048 terrain nodes. More is
  refused. The search also stops after a fixed number of tests, so a link through 20,000 overlapping faces
  takes a few seconds at most.
- A face, edge or crown is left out if one of its numbers is not finite or is over 10^8, so one bad fit does
  not stop every link. A terrain or an antenna with such a number is refused.
- Rays are geometric, so a face smaller than the Fresnel zone reflects as a large one does.
- The skyline is sampled every 0.45 to 0.9 degrees. What is seen only through a narrower slit, or under a wall
  that ends within 0.15 m of the ground, may be missed.
- Knife edges are the tops of the faces that cut the link, so a wall of stacked faces is taken to be lower.
- Two edges are not joined by the UTD, and diffuse power is not reflected or diffracted again.
- An edge on the seam of two faces in one plane diffracts like any other, so a geometry should leave it out.
"""
