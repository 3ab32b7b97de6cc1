import torch
from gains import GAIN


class Net(torch.nn.Module):
    def forward(self, image):
        return image.mean((2, 3)) * GAIN


def build():
    return Net()
