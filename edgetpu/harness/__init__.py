""".tflite files as models, and the engines as runners, of the `samesight` command."""
