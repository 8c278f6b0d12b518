// Handles that several threads share. No call may start on a destroyed handle, so each call pins
// its object, and whoever unpins it last destroys it.
#pragma once

#include <array>
#include <functional>

#include "ledger.hpp"

namespace soak {

/// As a duty, it ends when Weir destroys its context.
class Object : public Duty {
public:
    Object() : Duty(Kind::context) {}

    bool try_pin();
    void unpin();
    /// Gives up the slot's pin. It destroys an object that is still open if nobody else is in a
    /// call on it, and otherwise closes it, which sends them away.
    void retire();

    /// Makes a call with no timeout, on a thread of its own. `waits` counts it until it returns.
    void wait_forever(std::atomic<int>& waits, std::function<void()> call);
    /// Runs `body` on a thread of its own, with the object pinned.
    void serve(std::function<void()> body);

    /// Whether it can only refuse from now on, so that another should take its slot.
    virtual bool is_spent() const { return is_closed; }
    /// Notes a WEIR_CLOSED, and returns the status.
    weir_status heard(weir_status status);

    std::atomic<bool> is_closed{false};

private:
    virtual void close() = 0;
    virtual void destroy() = 0;

    std::atomic<int> pins_{1};
};

/// Pins an object for one call. A callback of that call may still destroy it.
class Caller {
public:
    explicit Caller(Object* object);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

    explicit operator bool() const { return object_ != nullptr; }

private:
    Object* object_;
    Object* outer_;
};

/// The few objects of one type that exist at a time.
template <class T, std::size_t count>
class Slots {
public:
    /// Calls `make` if some slot is empty or spent. It returns the object, or null.
    template <class Make>
    void fill_one(Make make) {
        std::atomic<T*>& slot = any_slot();
        if (const T* present = slot.load(); present != nullptr && !present->is_spent()) return;
        if (T* made = make()) retire(slot.exchange(made));
    }

    /// Calls `use` with some object, unless its slot is empty.
    template <class Use>
    void with_one(Use use) {
        T* object = any_slot().load();
        if (const Caller caller{object}) use(*object);
    }

    /// Some object, pinned, or null.
    T* pin_one() {
        T* object = any_slot().load();
        return object != nullptr && object->try_pin() ? object : nullptr;
    }

    void retire_one() { retire(any_slot().exchange(nullptr)); }

    /// Only once the calls are over.
    template <class Use>
    void for_each(Use use) {
        for (std::atomic<T*>& slot : slots_) {
            if (T* object = slot.load()) use(*object);
        }
    }

    void retire_all() {
        for (std::atomic<T*>& slot : slots_) {
            retire(slot.exchange(nullptr));
        }
    }

private:
    std::atomic<T*>& any_slot() { return slots_[count == 1 ? 0 : pick(count)]; }

    static void retire(T* object) {
        if (object != nullptr) object->retire();
    }

    std::array<std::atomic<T*>, count> slots_{};
};

/// Gives an options struct its object as the context.
template <class Options>
void set_context(Options& options, Duty& context) {
    options.context = &context;
    options.destroy_context = Duty::end_context;
}

/// The object behind a callback's context, which must not have been destroyed.
template <class T>
T& open_context(void* context) {
    static_cast<Duty*>(context)->check_open();
    return *static_cast<T*>(static_cast<Duty*>(context));
}

}  // namespace soak
