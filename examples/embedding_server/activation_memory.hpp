// --memory-limit: ONNX Runtime's activations, taken from a Weir allocator.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <weir/allocator.hpp>

#include "stats.hpp"

struct OrtAllocator;

namespace server {

class ActivationMemory {
public:
    /// Without `retry` it is a plain cap: whatever does not fit fails at once.
    ActivationMemory(std::size_t limit, bool retry);
    ActivationMemory(const ActivationMemory&) = delete;
    ActivationMemory& operator=(const ActivationMemory&) = delete;
    ~ActivationMemory();

    [[nodiscard]] OrtAllocator* ort_allocator() const;
    [[nodiscard]] MemoryStats stats() const;

    /// While it lives, what ONNX Runtime allocates on this thread belongs to one batch and counts
    /// against the limit. What is allocated outside any, which is the weights, does not.
    class Charge {
    public:
        explicit Charge(const ActivationMemory& memory);
        Charge(const Charge&) = delete;
        Charge& operator=(const Charge&) = delete;
        ~Charge();

        /// Why an allocation failed since the last call, or Status::ok if none did. ONNX Runtime
        /// turns every exception into its own, so the reason cannot travel in one.
        weir::Status take_refusal();

    private:
        friend class ActivationMemory;
        weir::Result<weir::Memory> allocate(std::size_t size);

        const ActivationMemory& memory_;
        weir::MemoryOwner owner_;
        weir::Status refusal_ = weir::Status::ok;
    };

private:
    struct Adapter;

    void* allocate(std::size_t size) const;

    bool retry_;
    weir::Allocator activations_;
    weir::Allocator weights_;
    std::unique_ptr<Adapter> adapter_;
};

}  // namespace server
