"""Wireless InSite: a whole project as a bag, or its paths joined to an AirSim recording."""
