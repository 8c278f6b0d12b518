// SPDX-License-Identifier: Apache-2.0
// A batch of typed payloads, which releases itself.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "../core.hpp"
#include "options.hpp"

namespace weir {

/// What a batch of Operation::end_stream says.
struct StreamEnd {
    std::uint64_t stream = 0;
    std::size_t slot = 0;
    StreamReason reason = StreamReason::closed;
};

/// A range of T&. Releasing it deletes the payloads, unless the model has an on_complete.
template <class T>
class Batch {
public:
    class iterator {
    public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = T;
        using difference_type = std::ptrdiff_t;
        using pointer = T*;
        using reference = T&;

        explicit iterator(void* const* data = nullptr) noexcept : data_(data) {}
        T& operator*() const noexcept { return *operator->(); }
        T* operator->() const noexcept { return static_cast<T*>(*data_); }
        iterator& operator++() noexcept { return *this = iterator(data_ + 1); }
        iterator operator++(int) noexcept { return std::exchange(*this, iterator(data_ + 1)); }
        bool operator==(iterator other) const noexcept { return data_ == other.data_; }
        bool operator!=(iterator other) const noexcept { return data_ != other.data_; }

    private:
        void* const* data_;
    };

    Batch(Batch&& other) noexcept
        : handle_(std::exchange(other.handle_, nullptr)), taken_(std::move(other.taken_)) {}
    Batch& operator=(Batch&& other) noexcept {
        Batch moved(std::move(other));
        std::swap(handle_, moved.handle_);
        taken_.swap(moved.taken_);
        return *this;
    }
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() { release(); }

    /// The C handle, which stays this object's. Null once released.
    weir_batch* handle() const noexcept { return handle_; }

    std::size_t size() const noexcept { return handle_ ? weir_batch_count(handle_) : 0; }
    bool empty() const noexcept { return size() == 0; }
    iterator begin() const noexcept { return iterator(data()); }
    iterator end() const noexcept { return iterator(data() + size()); }
    T& operator[](std::size_t index) const noexcept { return *iterator(data() + index); }

    weir_batch_info info() const {
        auto info = WEIR_INIT(weir_batch_info);
        detail::require(weir_batch_get_info(handle_, &info));
        return info;
    }

    Operation operation() const { return static_cast<Operation>(info().operation); }

    /// How the payload at `index` was enqueued, with its defaults filled in.
    weir_payload payload(std::size_t index, Ticket* ticket = nullptr) const {
        auto payload = WEIR_INIT(weir_payload);
        detail::require(weir_batch_get_payload(handle_, index, &payload, ticket));
        return payload;
    }

    /// The stream that has ended, if this batch is a notice of that. It then has no payloads.
    std::optional<StreamEnd> stream_end() const {
        if (operation() != Operation::end_stream) return std::nullopt;
        const auto end = detail::filled<weir_stream_end>(weir_batch_get_stream_end, handle_);
        return StreamEnd{end.stream, end.slot, static_cast<StreamReason>(end.reason)};
    }

    /// Whether the payload at `index` was cancelled since the batch started. This is cheap.
    bool is_cancelled(std::size_t index) noexcept {
        return weir_batch_is_cancelled(handle_, index) != 0;
    }

    /// Makes the payload at `index` the caller's, to keep beyond the release. It keeps its place in
    /// the range, and cannot be handed back. Not for a model with an on_complete.
    std::unique_ptr<T> take(std::size_t index) {
        if (index >= size() || is_taken(index) || info().completes_in_order != 0) {
            detail::fail(Status::invalid_argument, "the batch does not own a payload at the index");
        }
        taken_.resize(size());
        taken_[index] = true;
        return std::unique_ptr<T>(static_cast<T*>(data()[index]));
    }

    /// Returns the payloads at the rising `indices` to the head of their queue. `costs` is empty,
    /// or has a new cost for each; too_large if one of them could never fit.
    [[nodiscard]] Status hand_back(const std::vector<std::size_t>& indices,
                                   const std::vector<std::uint64_t>& costs = {}) {
        if (!costs.empty() && costs.size() != indices.size()) {
            detail::fail(Status::invalid_argument, "costs and indices differ in size");
        }
        for (const std::size_t index : indices) {
            if (is_taken(index)) {
                detail::fail(Status::invalid_argument, "a payload that was taken cannot go back");
            }
        }
        const std::uint64_t* new_costs = costs.empty() ? nullptr : costs.data();
        const Status status =
            detail::check(weir_batch_hand_back(handle_, indices.data(), new_costs, indices.size()));
        if (status == Status::ok) {
            close_gaps(indices);
        }
        return status;
    }

    /// Frees the instance and its pools now. It leaves this batch empty.
    void release() noexcept {
        if (handle_) {
            weir_batch_release(delete_payloads());
        }
    }

    /// Releases this, and becomes the next batch of its instance or selector. Without one, this
    /// gives timeout or closed.
    Status release_and_dequeue(Timeout timeout = forever) {
        return detail::check(
            weir_batch_release_and_dequeue(delete_payloads(), timeout.ns(), &handle_));
    }

private:
    template <class>
    friend class Instance;
    template <class>
    friend class Selector;

    explicit Batch(weir_batch* handle) noexcept : handle_(handle) {}

    template <class Dequeue, class Source>
    static Result<Batch> from(Dequeue dequeue, Source* source, Timeout timeout) {
        weir_batch* handle = nullptr;
        const weir_status code = dequeue(source, timeout.ns(), &handle);
        return detail::result(code, Batch(handle));
    }

    template <class Dequeue, class Source, class Done>
    static Result<Ticket> from_async(Dequeue dequeue, Source* source, Timeout timeout, Done done) {
        auto wrap = [done = std::move(done)](Status status, weir_batch* handle) mutable {
            done(status == Status::ok ? Result<Batch>(Batch(handle)) : Result<Batch>(status));
        };
        return detail::begin_wait<weir_batch*>(std::move(wrap), [&](auto... completion) {
            return dequeue(source, timeout.ns(), completion...);
        });
    }

    void* const* data() const noexcept { return handle_ ? weir_batch_data(handle_) : nullptr; }

    bool is_taken(std::size_t index) const noexcept {
        return index < taken_.size() && taken_[index];
    }

    void close_gaps(const std::vector<std::size_t>& removed) {
        std::size_t gaps = 0;
        for (std::size_t index = 0; index < taken_.size(); ++index) {
            if (gaps < removed.size() && removed[gaps] == index) {
                ++gaps;
            } else {
                taken_[index - gaps] = is_taken(index);
            }
        }
        taken_.resize(taken_.size() - gaps);
    }

    /// Gives up the handle.
    weir_batch* delete_payloads() noexcept {
        auto info = WEIR_INIT(weir_batch_info);
        if (weir_batch_get_info(handle_, &info) == WEIR_OK && info.completes_in_order == 0) {
            void* const* payloads = data();
            for (std::size_t index = 0, count = size(); index < count; ++index) {
                if (!is_taken(index)) {
                    delete static_cast<T*>(payloads[index]);
                }
            }
        }
        taken_.clear();
        return std::exchange(handle_, nullptr);
    }

    weir_batch* handle_;
    /// Empty until the first `take`.
    std::vector<bool> taken_;
};

}  // namespace weir
