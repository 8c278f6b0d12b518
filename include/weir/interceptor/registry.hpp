// SPDX-License-Identifier: Apache-2.0
// The host's own types of interceptor. One is a class with a method
//
//     void handle(weir::Interceptor& self, weir::Message& message);
//
// and a constructor that takes a `const weir_node&`, or nothing.
#pragma once

#include "message.hpp"

namespace weir {

class Interceptor;

namespace detail {

template <class Class, auto Method>
weir_status handle_with(void* state, weir_interceptor* handle, weir_message* raw) noexcept;

template <class Class, class Method>
Class* class_of(Method Class::*);

}  // namespace detail

/// The interceptor whose handler is running.
class Interceptor {
public:
    explicit Interceptor(weir_interceptor* handle) noexcept : handle_(handle) {}
    Interceptor(const Interceptor&) = delete;
    Interceptor& operator=(const Interceptor&) = delete;

    weir_interceptor* handle() const noexcept { return handle_; }
    std::int64_t id() const noexcept { return weir_interceptor_id(handle_); }
    weir_node node() const { return detail::filled<weir_node>(weir_interceptor_get_node, handle_); }
    std::size_t edge_count() const noexcept { return weir_interceptor_edge_count(handle_); }
    std::uint64_t micro_batches() const noexcept { return weir_interceptor_micro_batches(handle_); }
    bool is_stopping() const noexcept { return weir_interceptor_is_stopping(handle_) != 0; }

    weir_edge edge(std::size_t index) const {
        return detail::filled<weir_edge>(weir_interceptor_get_edge, handle_, index);
    }

    weir_scopes scopes(std::int64_t micro_batch) const {
        return detail::filled<weir_scopes>(weir_interceptor_get_scopes, handle_, micro_batch);
    }

    /// Never blocks. A message that is refused keeps its body.
    [[nodiscard]] Status send(Message& message) {
        const auto call = [&](weir_message* raw) { return weir_interceptor_send(handle_, raw); };
        return detail::offer(message, call);
    }
    [[nodiscard]] Status send(Message&& message) { return send(message); }

    /// Replaces the handler with another method of the registered class: `become<&Door::open>()`.
    /// For a method that it inherits, name the class too.
    template <auto Method, class Class = std::remove_pointer_t<decltype(detail::class_of(Method))>>
    void become() {
        detail::require(weir_interceptor_set_handler(handle_, detail::handle_with<Class, Method>));
    }

    void stop_carrier(CloseMode mode = CloseMode::drain) {
        detail::require(weir_interceptor_stop_carrier(handle_, static_cast<weir_close_mode>(mode)));
    }

private:
    weir_interceptor* handle_;
};

namespace detail {

template <class Class, auto Method>
weir_status handle_with(void* state, weir_interceptor* handle, weir_message* raw) noexcept {
    return attempt([&] {
        Interceptor self(handle);
        Message message{raw->destination, Body(raw->body, InPlace()), raw->type, raw->micro_batch,
                        raw->source};
        return (static_cast<Class*>(state)->*Method)(self, message);
    });
}

/// All of a type but its `create`.
template <class Class>
weir_interceptor_type type_of(const char* name) noexcept {
    auto type = WEIR_INIT(weir_interceptor_type);
    type.name = name;
    type.handler = handle_with<Class, &Class::handle>;
    type.destroy = delete_context<Class>;
    return type;
}

template <class Class>
weir_interceptor_type constructed_type(const char* name) noexcept {
    auto type = type_of<Class>(name);
    type.create = [](void*, [[maybe_unused]] const weir_node* node, void** state) noexcept {
        return attempt([&] {
            if constexpr (std::is_constructible_v<Class, const weir_node&> &&
                          !std::is_aggregate_v<Class>) {
                *state = new Class(*node);
            } else {
                *state = new Class();
            }
        });
    };
    return type;
}

template <class Function>
struct FunctionInterceptor {
    Function function;
    auto handle(Interceptor& self, Message& message) { return function(self, message); }
};

}  // namespace detail

class Registry : public detail::Owner<weir_registry, weir_registry_destroy> {
public:
    Registry() { create(weir_registry_create); }

    /// The process's default registry.
    static Registry global() noexcept { return Registry(nullptr); }

    template <class Class>
    Registry& add(const std::string& name) {
        return add_raw(detail::constructed_type<Class>(name.c_str()));
    }

    /// `factory` takes a `const weir_node&`, and returns the interceptor by value.
    template <class Factory>
    Registry& add(const std::string& name, Factory factory) {
        using Class = std::invoke_result_t<Factory&, const weir_node&>;
        auto type = detail::type_of<Class>(name.c_str());
        type.create = [](void* context, const weir_node* node, void** state) noexcept {
            Factory& make = *static_cast<Factory*>(context);
            return detail::attempt([&] { *state = new Class(make(*node)); });
        };
        type.context = new Factory(std::move(factory));
        type.destroy_context = detail::delete_context<Factory>;
        return add_raw(type);
    }

    /// A type whose interceptors each have a copy of `handler` as their `handle` method.
    template <class Function>
    Registry& add_handler(const std::string& name, Function handler) {
        return add(name, [handler = std::move(handler)](const weir_node&) {
            return detail::FunctionInterceptor<Function>{handler};
        });
    }

private:
    explicit Registry(std::nullptr_t) noexcept {}

    Registry& add_raw(const weir_interceptor_type& type) {
        detail::require(weir_registry_add(handle(), &type));
        return *this;
    }
};

}  // namespace weir

/// At file scope: registers a class in the default registry before main. WEIR_USE_INTERCEPTOR takes
/// it out of a static archive.
///
///     WEIR_REGISTER_INTERCEPTOR_CLASS(echo, Echo);
#define WEIR_REGISTER_INTERCEPTOR_CLASS(type_name, ...)                                   \
    WEIR_INTERCEPTOR_LOADER(type_name) {                                                  \
        const auto weir_type = ::weir::detail::constructed_type<__VA_ARGS__>(#type_name); \
        weir_registry_add_at_load(&weir_type);                                            \
    }                                                                                     \
    struct weir_needs_a_semicolon
