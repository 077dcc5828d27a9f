"""The DVC project: paths, params, fingerprints, staleness and running stages."""
