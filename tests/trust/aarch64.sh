# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash
# Cross-builds for aarch64, and runs verbs tests on that build under qemu-user.

CROSS=$BUILD/aarch64
ROOT=$CROSS/root
PROGRAMS=(atomic events faults progress rdma send srq unreliable)

# With lists of its own, so that the machine need not have arm64 as a second architecture.
apt_for_arm64() {
	apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$PWD" \
		-o Dir::State::status=/dev/null -o Dir::Cache="$PWD" "$@"
}

unpack_libraries() {
	local deb link

	mkdir -p lists/partial root "$CROSS"
	# One unreachable source must not stop a download from the others.
	apt_for_arm64 update || true
	apt_for_arm64 download libibverbs{1,-dev} librdmacm{1,-dev} libnl-{,route-}3-{200,dev} \
		libcmocka{0,-dev} libjansson{4,-dev} libseccomp{2,-dev} libsodium{23,-dev} ||
		skip "apt has no arm64 packages"
	for deb in *.deb; do
		dpkg-deb -x "$deb" root
	done
	find root -lname '/*' | while read -r link; do
		ln -sfr "root$(readlink "$link")" "$link"
	done
	mv root "$ROOT"
}

emulate() {
	qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$LIBRARIES" "$@"
}

test_verbs_work_on_aarch64() {
	local program settings

	needs apt-get && needs aarch64-linux-gnu-gcc && needs qemu-aarch64
	[[ -d $ROOT ]] || unpack_libraries
	LIBRARIES=$ROOT/usr/lib/aarch64-linux-gnu:$ROOT/lib/aarch64-linux-gnu
	export PKG_CONFIG_SYSROOT_DIR=$ROOT PKG_CONFIG_LIBDIR=$ROOT/usr/lib/aarch64-linux-gnu/pkgconfig
	cmake -S "$SOURCE" -B "$CROSS/build" --log-level=WARNING -DUHCA_WERROR=ON \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF \
		-DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$LIBRARIES"
	cmake --build "$CROSS/build" --target uhca uhca-provider "${PROGRAMS[@]/#/test-}"

	# `uhca run` cannot start an emulated program, and its variables are not for the emulator.
	settings=$(emulate "$CROSS/build/bin/uhca" env | sed 's/^export //' | xargs printf '%s,')
	for program in "${PROGRAMS[@]}"; do
		emulate -E "${settings}TEST_EMULATED=1" "$CROSS/build/tests/verbs/test-$program"
	done
}
