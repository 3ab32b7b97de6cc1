"""Linux in Bochs, which unlike qemu emulates AVX-512 and its bf16. It takes Debian's packages."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from bootstrap import apt
from bootstrap.cache import cached_folder
from installs.environments import run

_PACKAGES = "isolinux syslinux-common genisoimage cpio"
# Bochs has bf16 from 2.8 on, and Debian 12 has 2.7.
_RELEASE, _BOCHS = "trixie", ("bochs", "bochs-term", "bochsbios", "vgabios")
_BOOT_LOADER = ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32")
# Linux turns AVX off if it mistrusts the size of compacted register state, so it is told not to use that.
# On Bochs's Sapphire Rapids it hangs with the other four features, and fails with five levels of page tables.
_OPTIONS = (
    "console=ttyS0,115200 quiet mitigations=off cryptomgr.notests panic=-1 reboot=t "
    "clearcpuid=xsaves,xsavec,serialize,waitpkg,fsrm,ibt no5lvl"
)
_MACHINE = """
cpu: model={processor}, ips=200000000, reset_on_triple_fault=0
romimage: file={bochs}/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file={bochs}/usr/share/bochs/VGABIOS-lgpl-latest
memory: guest=1024, host=1024
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
log: bochs.log
"""


def run_emulated(processor: str, script: str, files: Sequence[Path], folder: Path) -> str:
    """What a shell script prints, beside these files. Programs must be static.

    processor: one of `bochs --help cpu`.
    """
    assert shutil.which("genisoimage"), f"install {_PACKAGES}"
    root, disc = folder / "root", folder / "disc"
    kernel = re.findall(r"Depends: (\S+)", run("apt-cache", "depends", "linux-image-cloud-amd64"))[0]
    run("apt-get", "download", kernel, "busybox-static", folder=folder)
    for package in folder.glob("*.deb"):
        run(
            "sh",
            "-c",
            'dpkg --fsys-tarfile "$0" | tar x --wildcards "$1"',
            package,
            _wanted(package),
            folder=folder,
        )
    for destination, sources in ((root, [*files, *folder.glob("**/bin/busybox")]), (disc, _BOOT_LOADER)):
        destination.mkdir()
        for source in sources:
            shutil.copy(source, destination)
    # stty waits until the console has sent everything.
    (root / "init").write_text(f"#!/busybox sh\n{script}\n/busybox stty sane\n/busybox reboot -f\n")
    (root / "init").chmod(0o755)
    run("sh", "-c", "ls | cpio -o -H newc >../disc/initrd", folder=root)
    shutil.move(next(folder.glob("boot/vmlinuz-*")), disc / "linux")
    (disc / "isolinux.cfg").write_text(f"default linux initrd=initrd {_OPTIONS}\n")
    bootable = "-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"
    run("genisoimage", *bootable, "-o", "disc.iso", disc, folder=folder)
    bochs = cached_folder("bochs", f"{_RELEASE} {_BOCHS}", _unpack_bochs)
    (folder / "machine").write_text(_MACHINE.format(processor=processor, bochs=bochs))
    libraries = bochs / "usr/lib/x86_64-linux-gnu"
    # It needs its own release's C library, and takes the reboot for a failure.
    run(
        "sh",
        "-c",
        'timeout -s KILL 1800 "$0/ld-linux-x86-64.so.2" --library-path "$0" "$1" -q -f machine || true',
        libraries,
        bochs / "usr/bin/bochs-bin",
        folder=folder,
        variables={"TERM": "dumb", "LTDL_LIBRARY_PATH": str(libraries / "bochs/plugins")},
    )
    return (folder / "console.txt").read_text(errors="replace")


def _unpack_bochs(folder: Path) -> None:
    source = apt.debian_source(_RELEASE)
    assert source, "this needs a Debian mirror"
    apt.unpack_with_dependencies(_BOCHS, folder, source=source)


def _wanted(package: Path) -> str:
    return "*/bin/busybox" if package.name.startswith("busybox") else "./boot/vmlinuz-*"
