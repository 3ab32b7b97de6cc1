#!/bin/sh
# Holds a worker for long enough that two runs side by side would overlap, and prints from when to when.
start=$(date +%s.%N)
sleep 3
echo "occupied $start $(date +%s.%N)"
