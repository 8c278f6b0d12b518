# The driver's time goes into Weir and the kernel, so optimising it would only slow the build.
add_compile_options(-O0 -g1)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|fuzz)\\.cpp$")
add_library(soak_driver OBJECT ${sources})
target_link_libraries(soak_driver PUBLIC soak_common)

add_executable(random_calls main.cpp)
target_link_libraries(random_calls PRIVATE soak_driver soak_common)
add_test(NAME soak.random_calls COMMAND random_calls --episodes 500)

weir_add_fuzzer(calls fuzz.cpp)
target_link_libraries(fuzz_calls PRIVATE soak_driver soak_common)
