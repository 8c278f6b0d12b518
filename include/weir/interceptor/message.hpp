// SPDX-License-Identifier: Apache-2.0
// Messages and their bodies.
#pragma once

#include <cstring>
#include <string_view>
#include <type_traits>
#include <vector>

#include "../core.hpp"

namespace weir {

namespace detail {
struct InPlace {};
}  // namespace detail

/// Bytes that belong to somebody else.
class BodyView {
public:
    BodyView() noexcept = default;
    explicit BodyView(const weir_body& body) noexcept : data_(body.data), size_(body.size) {}

    const void* data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    std::string_view text() const noexcept { return {static_cast<const char*>(data_), size_}; }

    /// What `Body::of` or `Body::own` was given. Only the size can be checked. It may be changed in
    /// place, unless the body was sent along several edges.
    template <class T>
    T& as() const {
        if (size_ != sizeof(T)) {
            detail::fail(Status::invalid_argument, "the body's size is not that of the type");
        }
        return *static_cast<T*>(const_cast<void*>(data_));
    }

protected:
    const void* data_ = nullptr;
    std::size_t size_ = 0;
};

/// A few bytes, or the one owner of a buffer. A call takes it only if it succeeds.
class Body : public BodyView {
public:
    Body() noexcept {}

    /// Takes a C body: its buffer, or a copy of its few bytes.
    explicit Body(weir_body& body) : Body(body, detail::InPlace()) {
        if (release_ == nullptr && size_ > sizeof bytes_) {
            detail::fail(Status::invalid_argument, "a body that large needs a release function");
        }
        copy_few_bytes();
    }

    /// The same for a callback's, whose few bytes are copied only if this is moved from.
    Body(weir_body& body, detail::InPlace) noexcept
        : BodyView(body), release_(std::exchange(body.release, nullptr)), context_(body.context) {}

    /// A copy of a plain value. A small one allocates nothing.
    template <class T>
    static Body of(const T& value) {
        static_assert(std::is_trivially_copyable_v<T>, "use Body::own, text or array");
        if constexpr (sizeof(T) <= WEIR_INLINE_BYTES && alignof(T) <= alignof(std::uint64_t)) {
            weir_body body{std::addressof(value), sizeof(T), nullptr, nullptr};
            return Body(body);
        } else {
            return own(std::make_unique<T>(value));
        }
    }

    /// Any object. Only its own bytes would go to another rank, so there it must be plain.
    template <class T>
    static Body own(std::unique_ptr<T> object) {
        const T* data = object.get();
        return owning(std::move(object), data, data == nullptr ? 0 : sizeof(T));
    }

    using BodyView::text;
    static Body text(std::string text) { return sequence(std::move(text)); }

    template <class T>
    static Body array(std::vector<T> items) {
        static_assert(std::is_trivially_copyable_v<T>, "use Body::own");
        return sequence(std::move(items));
    }

    Body(Body&& other) noexcept { *this = std::move(other); }

    Body& operator=(Body&& other) noexcept {
        if (this != &other) {
            reset();
            data_ = other.data_;
            size_ = other.size_;
            release_ = other.release_;
            context_ = other.context_;
            copy_few_bytes();
            other.forget();
        }
        return *this;
    }

    ~Body() { reset(); }

    /// Offers it to a C call, which gets a `weir_body&` and returns a status.
    template <class Call>
    weir_status offer(Call&& call) {
        weir_body slot{};
        return offer(slot, [&] { return call(slot); });
    }

    /// The same as `slot`, which is a part of the call's arguments.
    template <class Call>
    weir_status offer(weir_body& slot, Call&& call) {
        const bool is_buffer = release_ != nullptr;
        slot.data = data_;
        slot.size = size_;
        slot.release = std::exchange(release_, nullptr);
        slot.context = context_;
        const weir_status status = call();
        release_ = slot.release;
        if (status == WEIR_OK || (is_buffer && release_ == nullptr)) forget();
        return status;
    }

private:
    template <class T>
    static Body owning(std::unique_ptr<T> owner, const void* data, std::size_t size) {
        weir_body body{data, size, detail::delete_context<T>, owner.release()};
        return Body(body);
    }

    template <class Sequence>
    static Body sequence(Sequence items) {
        auto owner = std::make_unique<Sequence>(std::move(items));
        const Sequence& kept = *owner;
        return owning(std::move(owner), kept.data(), kept.size() * sizeof(*kept.data()));
    }

    void copy_few_bytes() noexcept {
        if (release_ == nullptr && size_ > 0) data_ = std::memcpy(bytes_, data_, size_);
    }

    void reset() noexcept {
        if (release_ != nullptr) release_(context_);
        forget();
    }

    void forget() noexcept {
        data_ = nullptr;
        size_ = 0;
        release_ = nullptr;
    }

    weir_destroy_fn release_ = nullptr;
    void* context_ = nullptr;
    alignas(std::uint64_t) unsigned char bytes_[WEIR_INLINE_BYTES];
};

/// weir.h explains each.
inline constexpr std::int64_t source_id = WEIR_SOURCE_ID, sink_id = WEIR_SINK_ID,
                              no_id = WEIR_NO_ID;

struct Message {
    std::int64_t destination = 0;
    Body body = {};
    /// A WEIR_MESSAGE_ constant, or the host's own.
    weir_message_type type = WEIR_MESSAGE_DATA;
    std::int64_t micro_batch = 0;
    std::int64_t source = no_id;
};

namespace detail {

/// Offers a message to a C call, which gets a `weir_message*`.
template <class Call>
inline Status offer(Message& message, Call&& call) {
    weir_message raw{sizeof raw,          message.type,        message.source,
                     message.destination, message.micro_batch, {}};
    return check(message.body.offer(raw.body, [&] { return call(&raw); }));
}

}  // namespace detail
}  // namespace weir
