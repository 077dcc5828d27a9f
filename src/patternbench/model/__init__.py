"""A trained model, its configuration and its file format."""
