#include "progress.hpp"

#include <unistd.h>

#include <iostream>
#include <utility>

namespace embed_file {

using namespace std::chrono_literals;

Progress::Progress(bool is_quiet) : is_quiet_(is_quiet), is_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::add(const Item& item) {
    ++lines_;
    embedded_ += item.label.content == Content::embedding ? 1 : 0;
    batches_ += item.label.new_batches;
    if (item.label.content == Content::error) {
        ++invalid_;
        erase();
        std::cerr << "embed_file: line " << lines_ << ": " << item.text() << '\n';
    }
    if (!is_quiet_ && Clock::now() >= next_show_) show(item.label.progress);
}

// A terminal has one line that is rewritten. A log gets a new one now and then.
void Progress::show(double share) {
    next_show_ = Clock::now() + (is_terminal_ ? 200ms : 5s);
    erase();
    std::cerr << "embed_file: at line " << lines_;
    if (share >= 0) std::cerr << ", " << static_cast<int>(100 * share) << " %";
    if (!is_terminal_) std::cerr << '\n';
    has_open_line_ = is_terminal_;
}

void Progress::erase() {
    if (std::exchange(has_open_line_, false)) std::cerr << "\r\033[K";
}

void Progress::summarise() {
    if (is_quiet_) return;
    erase();
    std::cerr << "embed_file: lines " << lines_ << ", embedded " << embedded_ << ", blank "
              << lines_ - embedded_ - invalid_ << ", not valid " << invalid_ << ", batches "
              << batches_ << '\n';
}

}  // namespace embed_file
