"""A device's kernels against plain torch on the CPU. It needs only torch and NumPy."""

import argparse
from importlib import import_module

import torch

from npu_ops.devices import Sampling, backend, plain
from npu_ops.fixtures import samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda", "npu"), default="cpu")
    device = parser.parse_args().device
    if device == "npu":
        import_module("torch_npu")
    kernels: object = backend(device)
    assert kernels is not plain, "the device's own kernels did not start"
    features, rois = samples.noise(2, 40, 30, 30), samples.rois(50, 2)
    boxes, sampling = samples.boxes(300, spread=400), Sampling(0.25, 2, 7, 7, True, False)
    calls = {
        "roi_align": (features, rois, sampling),
        "roi_align_backward": (samples.noise(50, 40, 7, 7), rois, list(features.shape), sampling),
        "overlaps": (boxes, boxes[:99], False, False),
        "survivors": (boxes, torch.zeros(len(boxes), dtype=torch.long), 0.3),
    }
    for name, arguments in calls.items():
        moved = [each.to(device) if isinstance(each, torch.Tensor) else each for each in arguments]
        found, expected = getattr(kernels, name)(*moved).cpu(), getattr(plain, name)(*arguments)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
        print(f"{name} agrees on {device}.")


if __name__ == "__main__":
    main()
