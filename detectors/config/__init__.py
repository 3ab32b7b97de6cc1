"""What a model is, and reading that from Detectron2's files."""
