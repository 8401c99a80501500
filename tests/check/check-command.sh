# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash disable=SC2016 # the inner shells expand
# uhca run --check as a command: exit statuses, signals, and programs that must get no report.

EXAMPLE=$BUILD/examples/naive-cache

test_the_example_gets_its_data_without_check() {
	exits 0 "round 2" "$UHCA" run -- "$EXAMPLE"
	exits 0 "round 2" "$UHCA" run -- "$EXAMPLE" --strided
}

test_the_example_is_convicted() {
	exits 1 "naive_lookup" "$UHCA" run --check -- "$EXAMPLE"
	UHCA_CHECK=' Yes' exits 1 "stale registration" "$UHCA" run -- "$EXAMPLE" --strided
}

test_the_report_is_not_buried_in_repeats() {
	local repeats

	"$UHCA" run --check -- "$EXAMPLE" >output 2>&1 && fail "not convicted"
	repeats=$(uniq -d output)
	[[ -z $repeats ]] || fail "$repeats"
}

test_the_example_is_acquitted_with_the_cache() {
	exits 0 "round 2" "$UHCA" run --check -- "$EXAMPLE" --regcache
	exits 0 "round 2" "$UHCA" run --check -- "$EXAMPLE" --regcache --strided
}

test_an_error_in_any_descendant_sets_the_status() {
	exits 86 "found errors" "$UHCA" run --check -- sh -c '(cd / && "$0"); true' "$EXAMPLE"
	exits 86 "found errors" "$UHCA" run --check -- \
		sh -c '"$0" run --check -- "$1"; true' "$UHCA" "$EXAMPLE"
	exits 7 "found errors" "$UHCA" run --check -- sh -c '"$0"; exit 7' "$EXAMPLE"
}

test_the_status_of_the_command_is_kept() {
	exits 0 "" "$UHCA" run --check -- true
	exits 3 "" "$UHCA" run --check -- sh -c 'exit 3'
	exits 127 "cannot run" "$UHCA" run --check -- ./missing
	exits 143 "" "$UHCA" run --check -- sh -c 'kill $$'
}

test_signals_reach_the_command() {
	exits 9 "" "$UHCA" run --check -- \
		sh -c 'trap "exit 9" TERM; kill $PPID; for i in $(seq 600); do sleep 0.1; done'
}

test_the_command_does_not_outlive_uhca() {
	exits 137 "" timeout 60 bash -o pipefail -c \
		'"$0" run --check -- sh -c "kill -KILL \$PPID; exec sleep 100" | cat' "$UHCA"
}

test_stock_programs_get_no_report() {
	local kind output

	needs ibv_rc_pingpong
	for kind in rc uc ud srq; do
		output=$("$UHCA" run --check --counters "$kind" -- "$PINGPONG" "ibv_${kind}_pingpong" 2>&1)
		received_on_uhca0 "$kind" 1000
		[[ $output != *": warning: "* && $output != *": error: "* ]] || fail "$output"
	done
}
