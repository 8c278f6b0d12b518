// Usage: record_load REQUESTS MILLISECONDS_APART
//
// Prints the recording of a made-up load, on an engine whose costs test_recordings.py knows. Every
// prompt starts with the same 64 tokens, and the steps' times have up to 10 % of noise.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <weir/generator.hpp>

namespace {

using std::chrono::nanoseconds;

struct Request {
    unsigned tokens_left;
};

class Load {
public:
    Load(int requests, nanoseconds apart)
        : left_(requests),
          apart_(apart),
          generator_(options(), [](auto /*request*/, weir::Status /*reason*/) {}) {}

    std::string record() {
        if (generator_.start_recording(1 << 24) != weir::Status::ok) return "";
        for (;;) {
            if (auto step = generator_.next(weir::no_wait)) {
                run(*step);
            } else if (left_ > 0) {
                pass_until(next_arrival_);
            } else {
                return generator_.stop_recording();
            }
        }
    }

private:
    static weir::GeneratorOptions options() {
        weir::GeneratorOptions options;
        options.cache_blocks = 1000;
        options.block_size = 8;
        options.max_running = 24;
        options.host_clock = true;
        return options;
    }

    unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }

    void run(weir::Step<Request>& step) {
        const weir_step_info& info = step.info();
        if (info.work_count == 0) return;
        const auto nanos = 5'000'000 + 200'000ULL * info.prompt_tokens +
                           500'000ULL * info.generation_tokens + 1000 * info.read_tokens;
        pass_until(now_ + nanoseconds(nanos * (90 + below(21)) / 100));
        for (const auto& work : step.work()) {
            if (work.sample_count == 0) continue;
            work.request().tokens_left-- == 0 ? step.finish(work) : step.append(work, 1);
        }
    }

    void pass_until(nanoseconds end) {
        for (; left_ > 0 && next_arrival_ <= end; --left_) {
            generator_.set_time(next_arrival_);
            std::vector<weir::Token> prompt(64, 0);
            prompt.resize(65 + below(400), left_);
            weir::SequenceOptions options{40};
            options.tenant = below(2);
            options.cache_group = 1;
            auto request = std::make_unique<Request>(Request{below(50)});
            if (!generator_.submit(std::move(request), prompt, options)) std::abort();
            next_arrival_ += apart_ * below(200) / 100;
        }
        generator_.set_time(now_ = end);
    }

    int left_;
    nanoseconds apart_;
    nanoseconds now_{0};
    nanoseconds next_arrival_{0};
    std::minstd_rand random_;
    weir::Generator<Request> generator_;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    std::cout << Load(std::stoi(argv[1]), std::chrono::milliseconds(std::stoi(argv[2]))).record();
}
