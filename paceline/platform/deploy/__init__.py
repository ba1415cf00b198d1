"""A trained policy outside its run: loaded into Python, or exported to ONNX."""
