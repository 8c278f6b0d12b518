// A shared library that only passes each call on to the backend: it checks and counts nothing.
#pragma once

#include <cstddef>

#include <weir.h>

weir_status forward_allocate(const weir_allocator_options* callbacks, std::size_t size,
                             std::size_t alignment, void** block);
void forward_free(const weir_allocator_options* callbacks, void* block, std::size_t size,
                  std::size_t alignment);
