# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""perftest.py PROGRAM [FLAG]...: runs a perftest program, and checks its report against the counters."""

import re
import sys

from pair import main, run_pair

MTU = 4096


def check(program, *flags):
    def value(flag, default):
        return flags[flags.index(flag) + 1] if flag in flags else default

    # Fewer than the 512 receives that are posted at the start, so that UC and UD lose nothing.
    iterations = 8 if "-a" in flags or "-q" in flags else 200
    if "-q" in flags and "XRC" in flags:
        # The SRQ is as deep as the iterations, and each QP's share of it is rounded down.
        iterations = int(value("-q", 1))
    # -F: go on if a busy machine spoils the clock's calibration. -C: do not calibrate at all.
    result = run_pair([program, *flags, "-F", "-C" if program.endswith("_lat") else "-N",
                       "-n", iterations, "-p", "{port}"], timeout=280)

    sizes = [int(size) for size in re.findall(r"^ (\d+) +\d+ +\S+ ", result.outputs[1], re.M)]
    result.require(sizes, "no figures were reported")
    if "-a" in flags:
        result.require(sizes[-1] == (MTU if value("-c", "RC") == "UD" else 8 << 20),
                       "the largest size is missing")
    both_send = "-b" in flags or program in ("ib_send_lat", "ib_write_lat")
    count = iterations * int(value("-q", 1)) * (2 if both_send else 1)
    result.require_traffic(tx_messages=count * len(sizes))
    moved = max(result.counters["tx_bytes"], result.counters["rx_bytes"])
    result.require(moved >= count * sum(sizes), "the device moved too few bytes")
    result.require(not result.counters["error_completions"], "there were error completions")


main(check, *sys.argv[1:])
