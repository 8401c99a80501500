#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
set -euo pipefail
cd "$(dirname "$0")"

usage() {
	cat <<-END
		Usage: ./build.sh [JOB]
		Installs the packages that are missing, builds into build/, then runs JOB:
		  demo           ibv_devinfo and ibv_srq_pingpong on uhca0
		  test [ARG]...  the tests, less the slow ones; ARGs go to ctest
		  test-all       every test: also guests, packages and soaks
		  bench [ARG]... the benchmark; ARGs go to bench/run
		./build.sh packages NEED... only installs; packages.txt lists the needs.
	END
}

# packages_for COLUMN NEED...
packages_for() {
	awk -v column="$1" -v needs=" ${*:2} " \
		'index(needs, " " $1 " ") && $column != "-" { print $column }' packages.txt | sort -u
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
	local package missing=()

	if command -v apt-get >/dev/null; then
		for package in $(packages_for 2 "$@"); do
			[[ $(dpkg-query -Wf '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] ||
				missing+=("$package")
		done
		((${#missing[@]})) || return 0
		echo "Installing ${missing[*]}"
		# One unreachable source must not stop an installation from the others.
		as_root apt-get update || true
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
			install -y --no-install-recommends "${missing[@]}"
	elif command -v dnf >/dev/null; then
		for package in $(packages_for 3 "$@"); do
			rpm --quiet -q --whatprovides "$package" || missing+=("$package")
		done
		((${#missing[@]})) || return 0
		echo "Installing ${missing[*]}"
		as_root dnf install -y "${missing[@]}"
	else
		echo "Found neither apt-get nor dnf. Assuming that you have what Debian calls:" \
			"$(packages_for 2 "$@" | xargs)" >&2
	fi
}

# build ON|OFF NEED...: with or without the tests
build() {
	install_packages build "${@:2}"
	cmake -B build -DBUILD_TESTING="$1"
	cmake --build build -j "$(nproc)"
}

run_tests() {
	cd build
	ctest -j "$(nproc)" --output-on-failure --no-tests=error "$@"
}

case ${1-} in
"")
	build OFF
	;;
demo)
	build OFF demo
	build/bin/uhca run -- ibv_devinfo -d uhca0
	build/bin/uhca run -- examples/pingpong ibv_srq_pingpong
	;;
test)
	build ON demo test
	run_tests -LE slow "${@:2}"
	;;
test-all)
	build ON demo test test-all
	run_tests "${@:2}"
	;;
bench)
	build ON demo test bench
	bench/run build "${@:2}"
	;;
packages)
	install_packages "${@:2}"
	;;
-h | --help)
	usage
	;;
*)
	echo "build.sh: unknown job '$1'" >&2
	usage >&2
	exit 2
	;;
esac
