# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Gets a script into the guest of tests/rxe-vm, and sets up the providers there."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pair import Result, run, skip

DEVICE = "rxe0"
ADDRESS = "192.0.2.1"
GID_INDEX = 1
DRIVER_DIRECTORY = Path("/etc/libibverbs.d")
RXE_VM = Path(__file__).resolve().parent.parent / "rxe-vm"
NEEDED_PROGRAMS = ("qemu-system-x86_64", "busybox", "cpio", "depmod", "rdma", "dpkg-deb")
IN_GUEST = "UHCA_IN_RXE_VM"

# While uhca has the device, STOCK before a command hands it back for that command.
STOCK = ["env", "RDMAV_DRIVERS=rxe"]
UHCA: list[str] = []
SERVED_BY_UHCA = f"{DEVICE}: served by uhca"


def enter_guest(build: Path, seconds: int, arguments: Sequence[str]) -> None:
    """On the host, runs this script again in a guest with `arguments`. In the guest, returns."""
    if IN_GUEST in os.environ:
        return
    if platform.machine() != "x86_64":
        skip("the guest needs an x86-64 host")
    for program in NEEDED_PROGRAMS:
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
            skip(f"the guest needs {program}, on Debian")
    if not list(Path("/usr/lib").glob("*/libibverbs/librxe-rdmav*.so")):
        skip("the stock provider is not installed")

    script = str(Path(sys.argv[0]).resolve())
    # The guest caches all files but those of the current directory, so the build stays outside it.
    (build / "guest").mkdir(exist_ok=True)
    os.chdir(build / "guest")
    os.execv(RXE_VM, [str(RXE_VM), "-t", str(seconds), "--", "env", f"{IN_GUEST}=1",
                      f"PYTHONPATH={os.pathsep.join(sys.path)}", sys.executable, "-Bu",
                      script, *arguments])


def install_drivers(build: Path) -> None:
    """Gives the guest a driver directory of its own, with the stock provider and this build's."""
    subprocess.run(["mount", "-t", "tmpfs", "drivers", DRIVER_DIRECTORY], check=True)
    (DRIVER_DIRECTORY / "rxe.driver").write_text("driver rxe\n")
    (DRIVER_DIRECTORY / "uhca.driver").write_text(f"driver {build}/lib/libuhca\n")


def switch(build: Path, state: str) -> Result:
    return run([build / "bin/uhca", "rxe", state])


def kernel_counter(name: str) -> int:
    """The kernel answers from a cache unless `lifespan` is 0."""
    counters = Path(f"/sys/class/infiniband/{DEVICE}/ports/1/hw_counters")
    (counters / "lifespan").write_text("0")
    return int((counters / name).read_text())
