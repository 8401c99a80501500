# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
add_executable(uhca
  env.c
  launch.c
  layout.c
  main.c
  options.c
  run.c
  rxe.c
  text.c
  variables.c
)
target_link_libraries(uhca PRIVATE uhca-util)
install(TARGETS uhca)
