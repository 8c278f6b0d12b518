set_directory_properties(PROPERTIES LABELS soak)

add_subdirectory(fuzz)
