"""A module path that pickles of release 0.2.0 contain."""
