set_directory_properties(PROPERTIES LABELS soak)

add_subdirectory(fuzz)

add_library(soak_common OBJECT common/check.cpp common/choices.cpp common/flags.cpp)
target_include_directories(soak_common PUBLIC common)
target_link_libraries(soak_common PUBLIC weir::weir Threads::Threads)

add_subdirectory(driver)
