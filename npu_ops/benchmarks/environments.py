"""This checkout beside an older torch, and the mmcv and MMRotate that need it. The first use installs them."""

import os
from typing import NamedTuple

from bootstrap.conda import conda_prefix
from bootstrap.steps import CHECKOUT
from testkit.peers import with_packages

_PACKAGES = """
    coloredlogs==15.0.2 contourpy==1.3.2 cycler==0.12.1 e2cnn==0.2.3 exceptiongroup==1.3.2 filelock==4.1.0
    flatbuffers==26.12.11 fonttools==4.65.0 fsspec==2026.9.0 humanfriendly==10.1 hypothesis==6.168.5 iniconfig==2.3.1
    kiwisolver==1.5.1 matplotlib==3.8.4 mpmath==1.3.0 numpy==1.26.4 onnx==1.17.0 onnxruntime==1.23.2
    opencv-python-headless==4.10.0.84 packaging==26.4 pillow==12.3.0 platformdirs==4.12.4 pluggy==1.7.0
    protobuf==7.37.1 psutil==7.2.2 pycocotools==2.0.11 pygments==2.21.1 pyparsing==3.3.4 pytest==9.2.0
    python-dateutil==3.0.0 scipy==1.15.3 shapely==2.1.2 six==1.17.0 sortedcontainers==2.4.0 terminaltables==3.1.10
    tomli==2.5.0 tqdm==4.70.2 typing-extensions==4.16.0
"""


class Environment(NamedTuple):
    torch: str
    mmcv: str | None = None
    mmrotate: tuple[str, ...] = ()

    def python(self) -> tuple[str, dict[str, str]]:
        """The program, and its variables."""
        specs = ["python 3.10.*", f"pytorch {self.torch}.* cpu*", *filter(None, [self.mmcv])]
        prefix = conda_prefix("torch", [*specs, "torchvision"] if self.mmrotate else specs)
        # mmcv imports pkg_resources, which later releases of setuptools lack.
        groups = filter(None, [_PACKAGES.split(), self.mmrotate, self.mmcv and ["setuptools==80.9.0"]])
        folders = [with_packages(*pins, python="3.10")["PYTHONPATH"] for pins in groups]
        variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        variables["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT), str(CHECKOUT / "tools"), *folders])
        return str(prefix / "bin/python"), variables | ({"REAL_MMCV": "1"} if self.mmcv else {})


ENVIRONMENTS = {
    "mmrotate-0.3": Environment("1.13", "mmcv-full ==1.7.1", ("mmrotate==0.3.4", "mmdet==2.28.2")),
    "mmrotate-1": Environment("1.13", "mmcv ==2.0.0", ("mmrotate==1.0.0rc1", "mmdet==3.0.0")),
    "mmcv-2.1": Environment("2.1", "mmcv ==2.1.0"),
    "torch-2.6": Environment("2.6"),
}
