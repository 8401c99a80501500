add_library(uhca-util STATIC fabric.c idmap.c lock.c log.c setting.c)
target_link_libraries(uhca-util PUBLIC Threads::Threads)
