# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""programs.py NAME [ARG]...: runs a stock program that connects by rdma_cm, and checks the counters."""

import sys

from pair import HOST, cm_listening, main, printed, run, run_pair

PORT = 7174  # udaddy has no option for it; the test's fabric has all ports to itself
ROUNDS = 100


def serve(server, client):
    return run(server, client, ready=cm_listening(PORT))


def rping(host):
    common = ["-a", host, "-p", PORT, "-C", ROUNDS, "-S", 4096, "-V"]
    result = serve(["rping", "-s", *common], ["rping", "-c", *common])
    result.require("mismatch" not in result.outputs[1], "the data differs")
    result.require_traffic(tx_messages=6 * ROUNDS, tx_bytes=4000 * ROUNDS)


def several_connections(program, *flags):
    command = [program, *(["-p", PORT] if program == "ucmatose" else []), "-c", 8, "-C", 10, *flags]
    result = serve(command, [*command, "-s", HOST])
    for side in (0, 1):
        result.find("^return status 0$", side)
    result.require_traffic(tx_messages=160, rx_messages=160)


def mckey():
    command = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b", HOST, "-C", ROUNDS]
    result = run(command, [*command, "-s"], ready=printed("joined dgid"))
    result.find("^data transfers complete$", 0)
    result.require_traffic(tx_messages=ROUNDS, rx_messages=ROUNDS)


def rdma_server():
    result = serve(["rdma_server", "-p", PORT], ["rdma_client", "-s", HOST, "-p", PORT])
    result.require_traffic(tx_messages=2, rx_messages=2)


def xrc():
    result = serve(["rdma_xserver", "-p", PORT, "-c", "x"],
                   ["rdma_xclient", "-s", HOST, "-p", PORT, "-c", "x"])
    result.require_traffic(tx_messages=1, rx_messages=1)


def rstream(mode):
    command = ["rstream", "-p", PORT, "-S", 65536, "-C", ROUNDS, "-I", 1, "-T", "verify", "-T", mode]
    result = serve(command, [*command, "-s", HOST])
    result.find(r"^custom +64k ")
    result.require("failed" not in result.transcript, "the data differs")
    result.require_traffic(tx_bytes=2 * ROUNDS * 65536)


def perftest(program, *flags):
    command = [program, "-R", *flags, "-F", "-n", ROUNDS, "-p", PORT]
    result = serve(command, [*command, HOST])
    result.find(rf"^ \d+ +{ROUNDS} ")
    result.require_traffic(tx_messages=ROUNDS)


def qperf(*tests):
    result = run_pair(["qperf", "-lp", "{port}"],
                      ["qperf", "-lp", "{port}", HOST, "-cm1", "-t", 1, *tests, "quit"])
    for test in tests:
        result.find(rf"^{test}:\n +(bw|latency) += +[1-9]")
    result.require_traffic(tx_messages=10 * len(tests))


def fio(verb):
    # fio turns RNR retries off, so its server must have posted a receive for every block.
    common = ["fio", "--name=job", "--ioengine=rdma", f"--port={PORT}", "--bs=64k", "--size=4m",
              "--iodepth=64", "--thread"]
    result = serve([*common, "--rw=read"],
                   [*common, "--rw=write", f"--hostname={HOST}", f"--verb={verb}"])
    result.find(r"err= 0")
    moved = max(result.counters["tx_bytes"], result.counters["rx_bytes"])
    result.require(moved >= 4 << 20, "the device moved too few bytes")


CHECKS = {check.__name__: check for check in
          (rping, several_connections, mckey, rdma_server, xrc, rstream, perftest, qperf, fio)}
main(CHECKS[sys.argv[1]], *sys.argv[2:])
