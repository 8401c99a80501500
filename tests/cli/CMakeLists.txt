# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
uhca_script_tests(command)
uhca_script_tests(doctor)
uhca_script_tests(host-devices)
uhca_script_tests(host-devices-guest LABELS slow TIMEOUT 900)
uhca_test_program(stat)
target_compile_definitions(test-stat PRIVATE UHCA_PROGRAM="$<TARGET_FILE:uhca>")
