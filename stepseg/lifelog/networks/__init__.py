"""Pretrained networks, run in 8-bit integers on ONNX Runtime."""
