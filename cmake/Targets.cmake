# Declares the two targets, alike for a build from source and for an installed package. Whoever
# includes this file sets the weir_* variables.

add_library(weir::weir SHARED IMPORTED ${weir_scope})
set_target_properties(weir::weir PROPERTIES
  IMPORTED_LOCATION "${weir_shared_file}"
  INTERFACE_INCLUDE_DIRECTORIES "${weir_include_dir}")

add_library(weir::static STATIC IMPORTED ${weir_scope})
set_target_properties(weir::static PROPERTIES
  IMPORTED_LOCATION "${weir_static_file}"
  INTERFACE_LINK_LIBRARIES "${weir_system_libraries}"
  INTERFACE_INCLUDE_DIRECTORIES "${weir_include_dir}")

if(WIN32)
  set_target_properties(weir::weir PROPERTIES IMPORTED_IMPLIB "${weir_import_file}")
elseif(APPLE)
  set_target_properties(weir::weir PROPERTIES IMPORTED_SONAME "@rpath/${weir_soname}")
else()
  set_target_properties(weir::weir PROPERTIES IMPORTED_SONAME "${weir_soname}")
  # Weir's threads may be running its code, so a plugin that holds it must stay loaded after `dlclose`.
  set_target_properties(weir::static PROPERTIES INTERFACE_LINK_OPTIONS
    "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>:LINKER:-z,nodelete>")
endif()
