"""Exporting a model as one ONNX graph. docs/shipping.md describes its interface."""
