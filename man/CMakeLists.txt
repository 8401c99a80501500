# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Each NAME.SECTION.md here becomes a manual page. The file starts at its "# NAME" heading.
find_program(LOWDOWN lowdown REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.[1-8].md)
foreach(source IN LISTS sources)
  get_filename_component(page ${source} NAME_WLE)
  get_filename_component(title ${page} NAME_WLE)
  string(REGEX MATCH "[1-8]$" section ${page})
  string(TIMESTAMP date %Y-%m-%d UTC)
  add_custom_command(OUTPUT ${page} DEPENDS ${source} VERBATIM
    COMMAND ${LOWDOWN} -s -Tman --out-no-smarty --parse-no-intraemph
            -M title=${title} -M section=${section}
            -M date=${date} -M "source=uhca ${PROJECT_VERSION}" -o ${page} ${source})
  list(APPEND pages ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
add_custom_target(man ALL DEPENDS ${pages})
