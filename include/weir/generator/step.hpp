// SPDX-License-Identifier: Apache-2.0
// One forward pass over typed requests, which releases itself.
#pragma once

#include <cstddef>
#include <exception>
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

namespace detail {

/// What `get` gives for each index below `count`, for a range-based `for`.
template <class Get>
class Items {
public:
    class iterator {
    public:
        iterator(const Get& get, std::size_t index) noexcept : get_(get), index_(index) {}
        auto operator*() const { return get_(index_); }
        void operator++() noexcept { ++index_; }
        bool operator!=(const iterator& other) const noexcept { return index_ != other.index_; }

    private:
        Get get_;
        std::size_t index_;
    };

    Items(Get get, std::size_t count) noexcept : get_(get), count_(count) {}
    iterator begin() const noexcept { return {get_, 0}; }
    iterator end() const noexcept { return {get_, count_}; }
    std::size_t size() const noexcept { return count_; }
    auto operator[](std::size_t index) const { return get_(index); }

private:
    Get get_;
    std::size_t count_;
};

}  // namespace detail

/// Releasing it deletes the requests of the endings that were not taken. If an exception destroys
/// it, the step has failed.
template <class T>
class Step {
public:
    Step(Step&& other) noexcept
        : handle_(std::exchange(other.handle_, nullptr)),
          info_(std::exchange(other.info_, {})),
          endings_taken_(other.endings_taken_) {}
    Step& operator=(Step&& other) noexcept {
        Step moved(std::move(other));
        std::swap(handle_, moved.handle_);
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

    /// A range of weir_slot_operation.
    auto operations() const noexcept {
        const auto get = [step = handle_](std::size_t index) {
            return detail::filled<weir_slot_operation>(weir_step_get_operation, step, index);
        };
        return detail::Items(get, info_.operation_count);
    }

    /// A range of Work<T>.
    auto work() const noexcept {
        const auto get = [step = handle_](std::size_t index) {
            return Work<T>{detail::filled<weir_work>(weir_step_get_work, step, index), index};
        };
        return detail::Items(get, info_.work_count);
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

    /// Leaves this step empty. invalid_state if an item that samples got no answer.
    Status release() noexcept {
        while (take_ending()) {
        }
        info_ = {};
        weir_step* step = std::exchange(handle_, nullptr);
        return step ? static_cast<Status>(weir_step_release(step)) : Status::ok;
    }

private:
    template <class>
    friend class Generator;

    explicit Step(weir_step* handle) noexcept : handle_(handle) {
        weir_step_get_info(handle, &info_);
    }

    static Result<Step> from(Status status, weir_step* handle) {
        return status == Status::ok ? Result<Step>(Step(handle)) : Result<Step>(status);
    }

    weir_step* handle_;
    weir_step_info info_ = WEIR_INIT(weir_step_info);
    std::size_t endings_taken_ = 0;
    int exceptions_ = std::uncaught_exceptions();
};

}  // namespace weir
