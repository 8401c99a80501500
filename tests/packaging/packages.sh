# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash disable=SC2016
# The ways in which users get uhca: a clone, a .deb and an .rpm. Each builds from the sources again.

PATH=$PATH:/usr/sbin:/sbin

# copy_sources DIRECTORY: the tracked files, as they are now
copy_sources() {
	mkdir "$1"
	git -C "$SOURCE" ls-files -z | tar -C "$SOURCE" --null -T - -c | tar -C "$1" -x
}

offline() {
	if ((EUID == 0)); then unshare --net "$@"; else "$@"; fi
}

# require_hardened DIRECTORY
require_hardened() {
	local binary headers

	while read -r binary; do
		headers=$(readelf -W -h -l -d "$binary")
		[[ $headers =~ Type:\ +DYN && $headers == *GNU_RELRO* && $headers == *BIND_NOW* &&
			$headers =~ GNU_STACK[^$'\n']*RW\  && $headers != *R*PATH* ]] ||
			fail "$binary is not hardened: $headers"
	done < <(binaries "$1")
	contains "$(nm -D "$1/usr/bin/uhca")" __stack_chk_fail
	contains "$(nm -D "$1/usr/bin/uhca")" printf_chk
}

test_a_clone_installs_under_a_prefix() {
	local url=file://$PWD/origin.git

	git clone -q --bare "$SOURCE" origin.git
	mkdir home
	((EUID)) || chown -R 65534:65534 home origin.git
	as_ordinary_user env HOME="$PWD/home" sh -ec 'cd; git clone -q "$0" uhca; uhca/build.sh
		cmake --install uhca/build --prefix ~/.local; rm -rf uhca' "$url"
	main_job_works as_ordinary_user home/.local/bin/uhca
}

in_root() {
	unshare --mount sh -ec 'mount -t proc proc root/proc; exec chroot root "$@"' - \
		env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
		UHCA_FABRIC="$UHCA_FABRIC" "$@"
}

# The release that this machine runs, from the mirror that it uses.
make_root() {
	local mirror suite

	suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" | sed -n 1p)
	mkdir -p "$BUILD/debootstrap"
	debootstrap --variant=minbase --cache-dir="$BUILD/debootstrap" "$suite" root "$mirror" >/dev/null
	in_root apt-get -o Acquire::Languages=none update
	in_root apt-get install -y --no-install-recommends ibverbs-utils ibverbs-providers
}

list_root() {
	(cd root && find . \( -path ./var/cache -o -path ./var/log -o -path ./tmp \) -prune -o -print | sort)
}

test_the_deb_is_clean_works_and_purges() {
	local user=(setpriv --reuid=65534 --regid=65534 --clear-groups) before

	needs dh && needs lintian && needs debootstrap && needs autopkgtest
	copy_sources uhca
	(cd uhca && DEB_BUILD_OPTIONS=terse offline dpkg-buildpackage --no-sign)
	lintian --display-info --fail-on error,warning ./*.changes
	require_hardened uhca/debian/uhca
	((EUID == 0)) || skip "debootstrap needs root; the packages were built and passed lintian"

	make_root
	cp uhca_*.deb libuhca-memwatch1_*.deb "$PINGPONG" root/tmp
	before=$(list_root)
	in_root sh -c 'apt-get install -y --no-install-recommends /tmp/*.deb'
	exits 0 PORT_ACTIVE in_root "${user[@]}" uhca run -- ibv_devinfo -d uhca0
	exits 0 "1000 iters" in_root "${user[@]}" uhca run --counters /tmp/counters -- \
		/tmp/pingpong ibv_srq_pingpong -c
	received_on_uhca0 root/tmp/counters 1000

	in_root uhca rxe on
	[[ ! -e root/etc/libibverbs.d/rxe.driver ]]
	in_root apt-get remove -y uhca
	[[ -e root/etc/libibverbs.d/rxe.driver && ! -L root/etc/libibverbs.d/uhca.driver ]]
	in_root apt-get purge -y --autoremove '?name(uhca)'
	diff <(echo "$before") <(list_root)

	unshare --mount sh -ec 'mount -t proc proc root/proc; exec "$@"' - \
		autopkgtest --user nobody ./*.changes -- chroot "$PWD/root"
}

test_the_rpm_builds_passes_rpmlint_and_works() {
	local package version options=(--define "_topdir $PWD/rpm")

	needs rpmbuild && needs rpmlint && needs cpio
	read -r _ version < <("$UHCA" --version)
	copy_sources "uhca-$version"
	mkdir -p rpm/SOURCES unpacked
	tar -czf "rpm/SOURCES/uhca-$version.tar.gz" "uhca-$version"
	# On Debian, rpm knows of no installed packages, and has no hardening flags of its own.
	if command -v dpkg-buildflags >/dev/null; then
		eval "$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --export=sh)"
		CFLAGS+=" $CPPFLAGS"
		options+=(--nodeps)
	fi
	offline rpmbuild -ba "${options[@]}" "$SOURCE/redhat/uhca.spec"
	rpmlint --rpmlintrc "$SOURCE/redhat/uhca.rpmlintrc" rpm/SRPMS/*.rpm rpm/RPMS/*/*.rpm

	for package in rpm/RPMS/*/*.rpm; do
		[[ $package == *-debug* ]] || rpm2cpio "$package" | cpio --quiet -idD unpacked
	done
	require_hardened unpacked
	LD_LIBRARY_PATH=$PWD/unpacked/usr/lib64 main_job_works as_ordinary_user unpacked/usr/bin/uhca
}
