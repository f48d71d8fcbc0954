"""`som coverage`: power, best beam and time blocked over the road. docs/coverage.md gives the method."""
