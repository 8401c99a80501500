# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

uhca_test_program(bulk)
target_link_libraries(test-bulk PRIVATE uhca-device)
