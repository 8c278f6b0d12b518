// SPDX-License-Identifier: Apache-2.0
// One forward pass over typed requests, which releases itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "../core.hpp"
#include "options.hpp"

namespace weir {

/// A sequence that has ended, with its request.
template <class T>
struct Ending {
    std::unique_ptr<T> request;
    /// ok if the engine finished it.
    Status reason;
    Ticket ticket;
    std::size_t prompt_tokens;
    std::size_t cached_tokens;
    std::size_t new_tokens;
};

/// A work item. Its fields are those of weir_work.
template <class T>
struct Work : weir_work {
    std::size_t index;

    T& request() const noexcept { return *static_cast<T*>(data); }
};

enum class SlotAction : weir_slot_action { trim = WEIR_SLOT_TRIM, share = WEIR_SLOT_SHARE };

/// What a slotted engine must do to its cache. Its fields are those of weir_slot_operation.
struct SlotOperation {
    SlotAction action;
    std::uint32_t slot;
    std::uint32_t source;
    std::uint32_t position;
};

namespace detail {

inline SlotOperation get_operation(const weir_step* step, std::size_t index) {
    const auto raw = filled<weir_slot_operation>(weir_step_get_operation, step, index);
    return {static_cast<SlotAction>(raw.action), raw.slot, raw.source, raw.position};
}

template <class T>
Work<T> get_work(const weir_step* step, std::size_t index) {
    return {filled<weir_work>(weir_step_get_work, step, index), index};
}

/// A range of what `Get` gives for each index below `count`.
template <class Item, Item (*Get)(const weir_step*, std::size_t)>
class Items {
public:
    class iterator {
    public:
        using iterator_category = std::input_iterator_tag;
        using value_type = Item;
        using difference_type = std::ptrdiff_t;
        using pointer = void;
        using reference = Item;

        iterator() noexcept = default;
        iterator(const weir_step* step, std::size_t index) noexcept : step_(step), index_(index) {}
        Item operator*() const { return Get(step_, index_); }
        iterator& operator++() noexcept { return *this = {step_, index_ + 1}; }
        iterator operator++(int) noexcept { return std::exchange(*this, {step_, index_ + 1}); }
        bool operator==(iterator other) const noexcept { return index_ == other.index_; }
        bool operator!=(iterator other) const noexcept { return index_ != other.index_; }

    private:
        const weir_step* step_ = nullptr;
        std::size_t index_ = 0;
    };

    Items(const weir_step* step, std::size_t count) noexcept : step_(step), count_(count) {}
    iterator begin() const noexcept { return {step_, 0}; }
    iterator end() const noexcept { return {step_, count_}; }
    std::size_t size() const noexcept { return count_; }
    bool empty() const noexcept { return count_ == 0; }
    Item operator[](std::size_t index) const { return Get(step_, index); }

private:
    const weir_step* step_;
    std::size_t count_;
};

}  // namespace detail

/// Releasing it passes the endings that were not taken to the generator's drop callback. If an
/// exception destroys it, the step has failed.
template <class T>
class Step {
public:
    Step(Step&& other) noexcept
        : handle_(std::exchange(other.handle_, nullptr)),
          on_drop_(other.on_drop_),
          info_(std::exchange(other.info_, {})),
          endings_taken_(other.endings_taken_) {}
    Step& operator=(Step&& other) noexcept {
        Step moved(std::move(other));
        std::swap(handle_, moved.handle_);
        std::swap(on_drop_, moved.on_drop_);
        std::swap(info_, moved.info_);
        std::swap(endings_taken_, moved.endings_taken_);
        return *this;
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() {
        if (handle_ && std::uncaught_exceptions() > exceptions_) {
            weir_step_fail(handle_);
        }
        (void)release();
    }

    /// The C handle, which stays this object's. Null once released.
    weir_step* handle() const noexcept { return handle_; }

    const weir_step_info& info() const noexcept { return info_; }

    /// Gives each ending once, and then nothing.
    std::optional<Ending<T>> take_ending() noexcept {
        auto raw = WEIR_INIT(weir_ending);
        if (endings_taken_ >= info_.ending_count ||
            weir_step_get_ending(handle_, endings_taken_++, &raw) != WEIR_OK) {
            return std::nullopt;
        }
        return Ending<T>{std::unique_ptr<T>(static_cast<T*>(raw.data)),
                         static_cast<Status>(raw.reason),
                         raw.ticket,
                         raw.prompt_tokens,
                         raw.cached_tokens,
                         raw.new_tokens};
    }

    /// A range of SlotOperation.
    auto operations() const noexcept {
        return detail::Items<SlotOperation, detail::get_operation>(handle_, info_.operation_count);
    }

    /// A range of Work<T>.
    auto work() const noexcept {
        return detail::Items<Work<T>, detail::get_work<T>>(handle_, info_.work_count);
    }

    void append(const Work<T>& work, Token token) { append(work, {&token, 1}); }

    /// `tokens` is the drafts that the engine accepts, and then the token sampled after them.
    void append(const Work<T>& work, Tokens tokens) {
        detail::require(weir_step_append(handle_, work.index, tokens.data(), tokens.size()));
    }

    void finish(const Work<T>& work) { detail::require(weir_step_finish(handle_, work.index)); }

    void offer_drafts(const Work<T>& work, Tokens drafts) {
        detail::require(weir_step_offer_drafts(handle_, work.index, drafts.data(), drafts.size()));
    }

    void fail() { detail::require(weir_step_fail(handle_)); }

    /// Leaves this step empty. It gives invalid_state if an item that samples got no answer.
    Status release() noexcept {
        while (auto ending = take_ending()) {
            detail::shield([&] { (*on_drop_)(std::move(ending->request), ending->reason); });
        }
        info_ = {};
        weir_step* step = std::exchange(handle_, nullptr);
        return step ? static_cast<Status>(weir_step_release(step)) : Status::ok;
    }

private:
    template <class>
    friend class Generator;

    using OnDrop = std::function<void(std::unique_ptr<T>, Status)>;

    Step(weir_step* handle, const OnDrop* on_drop) noexcept : handle_(handle), on_drop_(on_drop) {
        weir_step_get_info(handle, &info_);
    }

    static Result<Step> from(Status status, weir_step* handle, const OnDrop* on_drop) {
        return status == Status::ok ? Result<Step>(Step(handle, on_drop)) : Result<Step>(status);
    }

    weir_step* handle_;
    const OnDrop* on_drop_;
    weir_step_info info_ = WEIR_INIT(weir_step_info);
    std::size_t endings_taken_ = 0;
    int exceptions_ = std::uncaught_exceptions();
};

}  // namespace weir
