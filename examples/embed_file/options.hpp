// The command line.
#pragma once

#include <string>

namespace embed_file {

struct Options {
    std::string input;
    std::string output = "-";
    std::string model_dir;
    int threads = 1;
    bool quiet = false;
    bool help = false;
};

/// Throws std::invalid_argument with a message for the user.
Options parse_options(int argc, char** argv);

extern const char* const usage;

}  // namespace embed_file
