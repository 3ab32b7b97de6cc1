"""From a PyTorch model to a float .tflite file, and from that to one in int8 for Coral's compiler."""
