# Declares the two targets, alike for a build from source and for an installed package. Whoever
# includes this file sets the weir_* variables.

add_library(weir::weir SHARED IMPORTED ${weir_scope})
set_target_properties(weir::weir PROPERTIES
  IMPORTED_LOCATION "${weir_shared_file}"
  IMPORTED_SONAME "${weir_soname}"
  INTERFACE_INCLUDE_DIRECTORIES "${weir_include_dir}")

# Weir's threads may be running its code, so a plugin that holds it must stay loaded after `dlclose`.
add_library(weir::static STATIC IMPORTED ${weir_scope})
set_target_properties(weir::static PROPERTIES
  IMPORTED_LOCATION "${weir_static_file}"
  INTERFACE_LINK_LIBRARIES "${weir_system_libraries}"
  INTERFACE_LINK_OPTIONS "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>:LINKER:-z,nodelete>"
  INTERFACE_INCLUDE_DIRECTORIES "${weir_include_dir}")
