# shellcheck shell=bash
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

# The loader refuses a library that names a missing version, even for a weak symbol. conda-forge
# has no release as old as 34, so no other test would notice.
test_provider_needs_no_symbol_version_newer_than_release_34() {
	needs readelf
	local versions

	versions=$(readelf --version-info "$BUILD/lib/libuhca-rdmav34.so")
	contains "$versions" GLIBC_
	[[ ! $versions =~ IBVERBS_(1\.1[3-9]|1\.[2-9][0-9]|PRIVATE) ]] || fail "it needs ${BASH_REMATCH[0]}"
}
