"""OpenCV's DNN module on a Caffe model: PROTOTXT WEIGHTS INPUT.npy THREADS RUNS OUT.npz."""

import sys
import time

import cv2
import numpy as np


def main(prototxt: str, weights: str, tensor: str, threads: str, runs: str, out: str) -> None:
    cv2.setNumThreads(int(threads))
    net, batch = cv2.dnn.readNetFromCaffe(prototxt, weights), np.load(tensor)
    seconds = []
    for _ in range(int(runs) + 2):
        started = time.perf_counter()
        net.setInput(batch)
        output = net.forward()
        seconds.append(time.perf_counter() - started)
    np.savez(out, output=output, seconds=np.median(seconds[2:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
