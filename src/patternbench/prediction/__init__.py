"""Classification of new images with a model file."""
