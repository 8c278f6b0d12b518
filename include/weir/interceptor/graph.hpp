// SPDX-License-Identifier: Apache-2.0
// Graphs of task nodes, and the firings of the built-in ones.
#pragma once

#include <cstddef>

#include "message.hpp"

namespace weir {

class DeferredFiring;

/// One firing of a built-in node. It lasts until `fire` returns.
class Firing {
public:
    explicit Firing(weir_firing* handle) noexcept : handle_(handle) {}
    Firing(const Firing&) = delete;
    Firing& operator=(const Firing&) = delete;

    weir_firing* handle() const noexcept { return handle_; }
    std::int64_t id() const noexcept { return weir_firing_id(handle_); }
    std::uint64_t number() const noexcept { return weir_firing_number(handle_); }
    std::int64_t micro_batch() const noexcept { return weir_firing_micro_batch(handle_); }
    weir_scopes scopes() const {
        return detail::filled<weir_scopes>(weir_firing_get_scopes, handle_);
    }

    std::size_t input_count() const noexcept { return weir_firing_input_count(handle_); }
    BodyView input(std::size_t index = 0) const { return BodyView(item(index).body); }
    std::int64_t input_source(std::size_t index = 0) const { return item(index).source; }

    /// Without one of these two, the first input's body goes on.
    void output(Body body) {
        const auto set = [&](weir_body& raw) { return weir_firing_set_output(handle_, &raw); };
        detail::require(body.offer(set));
    }
    void pass_on(std::size_t index) { detail::require(weir_firing_pass_on(handle_, index)); }

    /// For a cond: round the loop once more.
    void repeat() { detail::require(weir_firing_repeat(handle_)); }

    /// Makes the firing asynchronous. Use only the result from here on.
    [[nodiscard]] DeferredFiring defer();

protected:
    weir_firing* handle_;

private:
    weir_message item(std::size_t index) const {
        return detail::filled<weir_message>(weir_firing_get_input, handle_, index);
    }
};

/// A firing to be finished later, on any thread. Dropping it unfinished fails the run.
class DeferredFiring : public Firing {
public:
    explicit DeferredFiring(weir_firing* handle = nullptr) noexcept : Firing(handle) {}
    DeferredFiring(DeferredFiring&& other) noexcept : Firing(other.release()) {}

    DeferredFiring& operator=(DeferredFiring&& other) noexcept {
        const DeferredFiring replaced(std::exchange(handle_, other.release()));
        return *this;
    }

    ~DeferredFiring() {
        if (handle_ != nullptr) {
            weir_firing_finish(handle_, WEIR_CANCELLED, "its deferred firing was never finished");
        }
    }

    void finish() { detail::require(weir_firing_finish(release(), WEIR_OK, nullptr)); }

    void fail(const std::string& message) {
        detail::require(weir_firing_finish(release(), WEIR_HOST_ERROR, message.c_str()));
    }

    weir_firing* release() noexcept { return std::exchange(handle_, nullptr); }
};

inline DeferredFiring Firing::defer() {
    weir_firing* deferred = nullptr;
    detail::require(weir_firing_defer(handle_, &deferred));
    return DeferredFiring(deferred);
}

/// A task node: an id, or one with settings, as in `Node(3).name("model").thread(1)`. weir_node
/// explains each.
class Node {
public:
    Node(std::int64_t id) noexcept { raw_.id = id; }

    Node& type(std::string value) { return set(type_, std::move(value)); }
    Node& name(std::string value) { return set(name_, std::move(value)); }
    Node& rank(std::uint32_t value) { return set(raw_.rank, value); }
    Node& firings(std::uint64_t value) { return set(raw_.firings, value); }
    Node& run_per_steps(std::uint32_t value) { return set(raw_.run_per_steps, value); }
    Node& run_at_offset(std::uint32_t value) { return set(raw_.run_at_offset, value); }
    Node& send_down_per_steps(std::uint32_t value) { return set(raw_.send_down_per_steps, value); }
    Node& reply_up_per_steps(std::uint32_t value) { return set(raw_.reply_up_per_steps, value); }
    Node& thread(std::uint32_t value) { return set(raw_.thread, value); }
    Node& device(std::int32_t value) { return set(raw_.device, value); }
    Node& mailbox_capacity(std::uint32_t value) { return set(raw_.mailbox_capacity, value); }
    Node& serves() { return set(raw_.serves, 1U); }
    Node& awaits_posts() { return set(raw_.awaits_posts, 1U); }
    /// For a registered type to read. It stays the host's.
    Node& context(void* value) { return set(raw_.context, value); }

    /// Its strings last as long as this object.
    weir_node raw() const noexcept {
        weir_node node = raw_;
        node.type = type_.empty() ? nullptr : type_.c_str();
        node.name = name_.empty() ? nullptr : name_.c_str();
        return node;
    }

private:
    template <class T>
    Node& set(T& field, T value) {
        field = std::move(value);
        return *this;
    }

    weir_node raw_ = WEIR_INIT(weir_node);
    std::string type_;
    std::string name_;
};

/// weir.h explains each.
enum class EdgeRole : weir_edge_role {
    plain = WEIR_EDGE_PLAIN,
    loop = WEIR_EDGE_LOOP,
    back = WEIR_EDGE_BACK
};

/// A node's `fire` is called with a `Firing&`.
class Graph : public detail::Owner<weir_graph, weir_graph_destroy> {
public:
    Graph() { create(weir_graph_create); }

    /// A node of a registered type, or a built-in one without `fire`.
    Graph& add(const Node& node) { return add_raw(node.raw()); }

    template <class Function>
    Graph& add(const Node& node, Function fire) {
        weir_node raw = node.raw();
        raw.fire = [](void* context, weir_firing* handle) noexcept {
            Firing firing(handle);
            return detail::attempt([&] { return (*static_cast<Function*>(context))(firing); });
        };
        raw.context = new Function(std::move(fire));
        raw.destroy_context = detail::delete_context<Function>;
        return add_raw(raw);
    }

    template <class... OptionalFire>
    Graph& source(Node node, OptionalFire... fire) {
        return add(node.type("source"), std::move(fire)...);
    }

    template <class... OptionalFire>
    Graph& compute(Node node, OptionalFire... fire) {
        return add(node.type("compute"), std::move(fire)...);
    }

    template <class... OptionalFire>
    Graph& amplifier(Node node, OptionalFire... fire) {
        return add(node.type("amplifier"), std::move(fire)...);
    }

    template <class... OptionalFire>
    Graph& sink(Node node, OptionalFire... fire) {
        return add(node.type("sink"), std::move(fire)...);
    }

    /// An item goes round the loop while `predicate` is true of its firing.
    template <class Predicate>
    Graph& cond(Node node, Predicate predicate) {
        return add(node.type("cond"), [predicate = std::move(predicate)](Firing& firing) mutable {
            if (predicate(firing)) firing.repeat();
        });
    }

    Graph& edge(std::int64_t from, std::int64_t to, std::uint64_t buffer,
                EdgeRole role = EdgeRole::plain) {
        const weir_edge raw{sizeof raw, static_cast<weir_edge_role>(role), from, to, buffer};
        detail::require(weir_graph_add_edge(handle(), &raw));
        return *this;
    }

    /// An edge from each of these nodes to the next.
    Graph& chain(const std::vector<std::int64_t>& ids, std::uint64_t buffer) {
        for (std::size_t i = 1; i < ids.size(); ++i) {
            edge(ids[i - 1], ids[i], buffer);
        }
        return *this;
    }

    weir_node node(std::int64_t id) const {
        return detail::filled<weir_node>(weir_graph_get_node, handle(), id);
    }

    std::string export_dot() const { return detail::text(weir_graph_export_dot, handle()); }

private:
    Graph& add_raw(const weir_node& node) {
        detail::require(weir_graph_add_node(handle(), &node));
        return *this;
    }
};

}  // namespace weir
