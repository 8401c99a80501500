# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
add_library(uhca-rxe STATIC claim.c device.c kernel.c objects.c queues.c stale.c)
target_link_libraries(uhca-rxe PUBLIC uhca-util uhca-memwatch PkgConfig::IBVERBS)
