"""Compiles an ONNX graph for the CPU. docs/engine.md says how."""
