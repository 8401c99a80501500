# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs this build on one of conda-forge's rdma-core releases, under `uhca run`.

    release.py RELEASE ABI                 the main job, with that release's own programs
    release.py RELEASE ABI PROGRAM...      test programs that were built against the system's
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pair import main, run, run_pair, skip

MESSAGES = 200


def install(release):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uhca"
    prefix = cache / f"rdma-core-{release}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "rdma-core.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return prefix
        if not shutil.which("micromamba"):
            skip("micromamba is not on the path")
        shutil.rmtree(prefix, ignore_errors=True)
        if subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
                           "--override-channels", "--channel", "conda-forge",
                           f"rdma-core={release}"], check=False).returncode:
            skip(f"conda-forge did not provide rdma-core {release}")
        (prefix / "complete").touch()
    return prefix


def require_loads(command, prefix, abi, env):
    """The loader's own account shows that the release under test loaded the provider."""
    result = run(command, env={**env, "LD_DEBUG": "files"})
    result.find(rf"libuhca-rdmav{abi}\.so.*dynamically loaded by {re.escape(str(prefix))}/")
    return result


def main_job(prefix, abi):
    require_loads([prefix / "bin/ibv_devinfo", "-d", "uhca0"], prefix, abi, {}).find("PORT_ACTIVE")
    # -N posts through ibv_qp_ex, and -t polls an extended CQ.
    for program, *flags in (["ibv_srq_pingpong"], ["ibv_srq_pingpong", "-e", "-c"],
                            ["ibv_rc_pingpong", "-N", "-t", "-c"]):
        result = run_pair([prefix / "bin" / program, "-d", "uhca0", "-p", "{port}", "-n", MESSAGES,
                           *flags])
        result.require_traffic(tx_messages=MESSAGES, rx_messages=MESSAGES)
        result.require("invalid data" not in result.transcript, "data was damaged")


def test_programs(prefix, abi, programs):
    # Only libibverbs: the prefix's other libraries need not suit the system's programs.
    env = {"LD_PRELOAD": f"{os.environ['LD_PRELOAD']} {prefix}/lib/libibverbs.so.1"}
    require_loads(["ibv_devices"], prefix, abi, env)
    for program in programs:
        print(Path(program).name, run([program], env=env, timeout=600).find(r"^\d+ passed.*")[0])


def check(release, abi, *programs):
    prefix = install(release)
    if programs:
        test_programs(prefix, abi, programs)
    else:
        main_job(prefix, abi)


main(check, *sys.argv[1:])
