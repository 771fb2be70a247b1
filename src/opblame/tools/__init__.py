"""One package for each outside tool. `registry` lists them, and `base` is what they implement."""
