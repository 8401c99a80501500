# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
uhca_script_tests(install)
uhca_script_tests(packages LABELS slow TIMEOUT 3600)
