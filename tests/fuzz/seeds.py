# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""seeds.py FOLDER: writes well-formed inputs for links.c to start from."""

import struct
import sys
from pathlib import Path

RC, UC, UD = range(3)
WRITE, WRITE_IMM, SEND, SEND_IMM, READ, SWAP, ADD = range(7)
RESPONSE, NAK, ACK = range(0x80, 0x83)
FIRST, EXTENDED = 1, 4


def packet(opcode, length=0, *, qp=RC, psn=0, ack=0, imm=0, remaining=None, flags=FIRST):
    if opcode in (WRITE, WRITE_IMM, READ, SWAP, ADD):
        flags |= EXTENDED
    return struct.pack("<HHBBBBIIIIIIQII", 0, ack, opcode, flags, 2 + qp, 0, length, qp, 2, psn, imm,
                       length if remaining is None else remaining, 64, 0, 0)


REQUESTS = [packet(SEND, 8), packet(WRITE_IMM, 40000, psn=1),
            packet(READ, psn=2, imm=5000, remaining=5000), packet(ADD, 16, psn=3, remaining=8)]
SEEDS = {
    "repeats": REQUESTS + REQUESTS,
    "long": [packet(SEND, 60000, remaining=70000), packet(SEND, 10000, psn=1, flags=0)],
    "unreliable": [packet(SEND_IMM, 300, qp=UC), packet(WRITE, 8, qp=UC, psn=9),
                   packet(SEND, 4096, qp=UD, remaining=0)],
    "answers": [packet(RESPONSE, 8, ack=1), packet(RESPONSE, 8, ack=2), packet(ACK, ack=4)],
    "refusal": [packet(NAK, imm=1, remaining=1)],
}

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for name, packets in SEEDS.items():
    for link in (0, 1):
        (folder / f"{name}-{link}").write_bytes(bytes([link]) + b"".join(packets))
