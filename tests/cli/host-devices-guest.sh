# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash

# Runs in the guest, beside a Soft-RoCE device.
use_both_devices() {
	prefix/bin/uhca run -- ibv_devices >devices
	prefix/bin/uhca doctor >report
	prefix/bin/uhca run -- ./pingpong ibv_rc_pingpong -d rxe0 -g 1 -n 20 -c >transfer
	prefix/bin/uhca run --counters counters -- ./pingpong ibv_rc_pingpong -n 20 -c
	rdma statistic show link rxe0/1 >statistics
}

test_a_kernel_device_works_beside_uhca0() {
	needs qemu-system-x86_64
	install_to "$PWD/prefix"
	cp "$PINGPONG" .
	"$SOURCE/tests/rxe-vm" -- bash -ec "$(declare -f use_both_devices); use_both_devices"
	same "$(grep -oE 'rxe0|uhca0' devices | sort | xargs)" "rxe0 uhca0"
	grep -qE '^ok +host devices +rxe0 is served by .*/librxe' report
	grep -qE '^ok +uhca run +rxe0 is served by .*/librxe' report
	contains "$(<transfer)" "20 iters"
	grep -qE 'rdma_recvs 40\b' statistics
	received_on_uhca0 counters 20
}
