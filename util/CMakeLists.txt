add_library(uhca-util STATIC config.c fabric.c fault_spec.c idmap.c key.c lock.c log.c network.c setting.c tally.c)
target_link_libraries(uhca-util PUBLIC Threads::Threads)
# Nothing refers to the configuration string, yet every binary is to carry it.
target_link_options(uhca-util INTERFACE LINKER:--undefined=uhca_config)
