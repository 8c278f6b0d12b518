#include "forward.hpp"

weir_status forward_allocate(const weir_allocator_options* callbacks, std::size_t size,
                             std::size_t alignment, void** block) {
    return callbacks->allocate(callbacks->context, size, alignment, block);
}

void forward_free(const weir_allocator_options* callbacks, void* block, std::size_t size,
                  std::size_t alignment) {
    callbacks->free(callbacks->context, block, size, alignment);
}
