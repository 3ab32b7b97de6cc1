"""The detectors against Detectron2: answers, speed and memory. docs/speed.md has the figures."""
