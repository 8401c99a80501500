# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

uhca_script_tests(symbols)

uhca_test_program(inconsistent)
target_link_libraries(test-inconsistent PRIVATE uhca-abi)
target_link_options(test-inconsistent PRIVATE LINKER:--wrap=dlsym)

get_property(verbs_targets DIRECTORY ../verbs PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER verbs_targets INCLUDE REGEX "^test-")
list(TRANSFORM verbs_targets REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE verbs_programs)

# release(RELEASE ABI [LABEL]): the main job on that release, and as a slow test, verbs_programs.
function(release release abi)
  uhca_tool_test(release-${release}.main-job release.py LABELS ${ARGN} ARGS ${release} ${abi})
  uhca_tool_test(release-${release}.verbs release.py LABELS slow
                 ARGS ${release} ${abi} ${verbs_programs})
  set_tests_properties(release-${release}.verbs PROPERTIES TIMEOUT 1800)
endfunction()

release(65 65)
# These take most of the time, and load the device rather than the library.
list(FILTER verbs_programs EXCLUDE REGEX "test-(cost|largest|limits|srq_refill|threads)>")
release(56 34)
release(57 57)
release(59 59)
# The table of operations changed under this number.
release(63 59 slow)
release(64 64)
