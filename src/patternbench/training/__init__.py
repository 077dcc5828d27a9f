"""Training and cross-validation of one experiment."""
