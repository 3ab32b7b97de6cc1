"""What a .tflite file says about itself."""
