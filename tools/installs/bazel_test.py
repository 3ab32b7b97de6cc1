"""The example workspaces, on later releases of Bazel than our own.

Their rules come from the Central Registry. Without it, name a file of `--override_module` flags in RULES_BAZELRC.
"""

import os

import pytest

from bootstrap.conda import conda_prefix
from installs.environments import CHECKOUT, run

pytestmark = pytest.mark.manual


@pytest.mark.parametrize("release", ["8.7.0", "9.0.0"])
@pytest.mark.parametrize(
    ("example", "command"), [("classify", "build --nobuild :classify"), ("gate", "test :patches_onnxruntime")]
)
def test_a_workspace_that_depends_on_ours(release, example, command):
    prefix = conda_prefix("bazel", [f"bazel={release}", "openjdk=21"])
    bazel = [prefix / "bin/bazel-real", "--batch", f"--server_javabase={prefix}/lib/jvm"]
    bazel += [
        f"--output_user_root={prefix}/share/bazel",
        f"--bazelrc={os.environ.get('RULES_BAZELRC', os.devnull)}",
    ]
    run(
        *bazel,
        *command.split(),
        "--experimental_convenience_symlinks=ignore",
        folder=CHECKOUT / "examples" / example,
    )
