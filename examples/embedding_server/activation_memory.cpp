#include "activation_memory.hpp"

#include <onnxruntime_cxx_api.h>

#include <new>
#include <utility>

namespace server {
namespace {

/// What ONNX Runtime's kernels expect. Its Free gives no size, so each block starts with a header
/// of this many bytes, which holds the weir::Memory that owns the block.
constexpr std::size_t alignment = 64;
static_assert(sizeof(weir::Memory) <= alignment);

/// ONNX Runtime allocates on the thread that called Run, not on those that help it.
thread_local ActivationMemory::Charge* current_charge = nullptr;

void* lend(weir::Memory memory) {
    auto* header = static_cast<std::byte*>(memory.data());
    new (header) weir::Memory(std::move(memory));
    return header + alignment;
}

void take_back(void* block) {
    if (block != nullptr) {
        auto* header = reinterpret_cast<weir::Memory*>(static_cast<std::byte*>(block) - alignment);
        // Moved out first, because freeing the block frees the header too.
        const weir::Memory memory = std::move(*header);
        std::destroy_at(header);
    }
}

weir::AllocatorOptions pool(const char* name, std::size_t limit) {
    weir::AllocatorOptions options;
    options.name = name;
    options.limit = limit;
    return options;
}

}  // namespace

struct ActivationMemory::Adapter : OrtAllocator {
    explicit Adapter(const ActivationMemory& source) : OrtAllocator{}, memory(source) {
        version = ORT_API_VERSION;
        Alloc = Reserve = [](OrtAllocator* self, std::size_t size) {
            return static_cast<Adapter*>(self)->memory.allocate(size);
        };
        Free = [](OrtAllocator* /*self*/, void* block) { take_back(block); };
        Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
            return static_cast<const Adapter*>(self)->cpu;
        };
    }

    const ActivationMemory& memory;
    Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

ActivationMemory::ActivationMemory(std::size_t limit, bool retry)
    : retry_(retry),
      activations_(pool("activations", limit)),
      weights_(pool("weights", 0)),
      adapter_(std::make_unique<Adapter>(*this)) {}

ActivationMemory::~ActivationMemory() = default;

OrtAllocator* ActivationMemory::ort_allocator() const {
    return adapter_.get();
}

MemoryStats ActivationMemory::stats() const {
    const auto now = activations_.stats();
    return {now.limit, now.bytes_in_use, now.peak_bytes, now.waits, now.roll_backs, now.splits};
}

void* ActivationMemory::allocate(std::size_t size) const {
    auto memory = current_charge != nullptr ? current_charge->allocate(alignment + size)
                                            : weights_.allocate(alignment + size, alignment);
    if (!memory) {
        // ONNX Runtime crashes on a null pointer, but frees everything and fails on an exception.
        throw std::bad_alloc();
    }
    return lend(*std::move(memory));
}

ActivationMemory::Charge::Charge(const ActivationMemory& memory)
    : memory_(memory), owner_(memory.activations_, {"batch"}) {
    current_charge = this;
}

ActivationMemory::Charge::~Charge() {
    current_charge = nullptr;
}

weir::Status ActivationMemory::Charge::take_refusal() {
    return std::exchange(refusal_, weir::Status::ok);
}

weir::Result<weir::Memory> ActivationMemory::Charge::allocate(std::size_t size) {
    // Waiting needs no timeout. Every holder is an owner, so if none can go on, Weir tells one of
    // them to roll back or to split.
    auto memory = memory_.retry_ ? owner_.allocate(size, alignment, weir::forever)
                                 : memory_.activations_.allocate(size, alignment, weir::no_wait);
    if (!memory) {
        refusal_ = memory_.retry_ ? memory.status() : weir::Status::out_of_memory;
    }
    return memory;
}

}  // namespace server
