"""`som calibrate`: the running unit's estimator over a bag, and the site file that follows from it."""
