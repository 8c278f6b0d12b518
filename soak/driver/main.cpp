// Plays episodes of random calls, with consecutive seeds.

#include <cstdio>

#include "episode.hpp"
#include "flags.hpp"
#include "ledger.hpp"

int main(int argc, char** argv) {
    using namespace soak;
    std::uint64_t seed = 1, episodes = 0, seconds = 0, repeat = 1, patience = 60;
    parse_flags(argc, argv,
                {{"--seed", &seed, "of the first episode"},
                 {"--episodes", &episodes, "play at least this many"},
                 {"--seconds", &seconds, "play for at least this long"},
                 {"--repeat", &repeat, "play each seed this often, to bring a race back"},
                 {"--patience", &patience, "seconds without progress that count as a hang"}});
    std::printf("random calls: seed %ju\n", std::uintmax_t{seed});
    start_watchdog(patience, print_open_duties);

    const std::int64_t start = now_ns();
    std::uintmax_t played = 0;
    do {
        play_seed(seed + played++ / std::max<std::uint64_t>(repeat, 1));
    } while (played < episodes || std::uint64_t(now_ns() - start) / WEIR_SECONDS(1) < seconds);

    std::printf("%12ju episodes\n%12ju actions\n", played, std::uintmax_t{actions_played()});
    print_duty_totals();
}
