add_library(uhca-util STATIC idmap.c lock.c log.c setting.c)
target_link_libraries(uhca-util PUBLIC Threads::Threads)
