# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

# These measure or replace the allocator, so none runs under valgrind or the sanitizers.
uhca_test_program(soak TIMEOUT 3600 LABELS plain SOURCES flow.c footprint.c)
uhca_test_program(deaths TIMEOUT 3600 LABELS plain SOURCES flow.c footprint.c)
uhca_test_program(crowd TIMEOUT 1800 LABELS plain SOURCES footprint.c)
uhca_test_program(exhaustion LABELS plain SOURCES shortage.c footprint.c)
# The compiler would turn malloc() and memset() in calloc() into a call of calloc().
set_source_files_properties(shortage.c PROPERTIES COMPILE_OPTIONS -fno-builtin)

uhca_script_tests(models)
uhca_script_tests(aarch64 TIMEOUT 3600 LABELS slow)
