// Plays an episode in which a fuzzer's input makes the choices.

#include "episode.hpp"
#include "ledger.hpp"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    soak::start_watchdog(60, soak::print_open_duties);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    soak::play_script(data, size);
    return 0;
}
