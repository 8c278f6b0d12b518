// Where the packets of threads that may not call MPI wait for the one that may.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "parcel.hpp"

namespace weir::mpi {

/// Any thread may use it. It runs no callback under its lock.
class Outbox {
public:
    /// Once it is shut, it leaves the packet alone.
    void put(int rank, Packet& packet) {
        std::unique_lock lock(mutex_);
        if (is_shut_) return;
        if (spare_.empty()) spare_.emplace_back();
        spare_.front().pack(rank, packet);
        queue_.splice(queue_.end(), spare_, spare_.begin());
        // Relaxed: the lock guards the queue, and the host's own ordering of two sends covers this.
        has_parcels_.store(true, std::memory_order_relaxed);
        lock.unlock();
        changed_.notify_one();
    }

    bool has_parcels() const { return has_parcels_.load(std::memory_order_relaxed); }

    /// Appends the queue to `taken`, and refills the spare parcels if they have run out.
    void take(Parcels& taken, Parcels& spare) {
        const std::lock_guard lock(mutex_);
        taken.splice(taken.end(), queue_);
        has_parcels_.store(false, std::memory_order_relaxed);
        if (spare_.empty()) spare_.swap(spare);
    }

    void shut() {
        const std::lock_guard lock(mutex_);
        is_shut_ = true;
    }

    /// Ends early if a packet is put.
    void sleep(std::chrono::nanoseconds length) {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, length, [&] { return !queue_.empty() || is_woken_; });
        is_woken_ = false;
    }

    /// Ends the present sleep, or else the next.
    void wake() {
        const std::lock_guard lock(mutex_);
        is_woken_ = true;
        changed_.notify_one();
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    Parcels queue_;
    Parcels spare_;
    bool is_shut_ = false;
    bool is_woken_ = false;
    std::atomic<bool> has_parcels_{false};
};

}  // namespace weir::mpi
