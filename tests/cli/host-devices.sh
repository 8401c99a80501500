# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash
# The tree that joins a host's devices with uhca0, here from a made-up host.

make_host() {
	mkdir -p host/class/infiniband/hca0 host/class/infiniband_verbs/uverbs0 temporary
	echo hca0 >host/class/infiniband_verbs/uverbs0/ibdev
	export SYSFS_PATH=$PWD/host TMPDIR=$PWD/temporary
}

test_with_no_devices_nothing_is_written() {
	mkdir host temporary
	same "$(SYSFS_PATH=$PWD/host TMPDIR=$PWD/temporary "$UHCA" run printenv SYSFS_PATH)" \
		"$BUILD/lib/uhca/sysfs"
	rmdir temporary
}

test_runs_share_one_tree_that_follows_the_host() {
	local tree

	make_host
	seq 8 | xargs -P 8 -I{} "$UHCA" run true 2>errors
	same "$(<errors)" ""
	mkdir host/class/infiniband/hca1
	tree=$("$UHCA" run printenv SYSFS_PATH)
	same "$(echo "$TMPDIR"/*)" "$tree"
	same "$(cd "$tree/class/infiniband" && echo *)" "hca0 hca1 uhca0"
	same "$(cat "$tree"/class/infiniband_verbs/*/ibdev | xargs)" "hca0 uhca0"
	rm -r host/class/infiniband/hca0 host/class/infiniband_verbs/uverbs0
	main_job_works "$UHCA"
}

test_a_tree_that_others_could_change_is_not_used() {
	local tree

	make_host
	tree=$("$UHCA" run printenv SYSFS_PATH)
	chmod 777 "$tree"
	exits 0 "devices will be hidden" "$UHCA" run true
	rm -r "$tree"
	mkdir elsewhere
	ln -s "$PWD/elsewhere" "$tree"
	same "$("$UHCA" run printenv SYSFS_PATH 2>/dev/null)" "$BUILD/lib/uhca/sysfs"
	rmdir elsewhere
}
