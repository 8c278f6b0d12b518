#include "options.hpp"

#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <vector>

#include "common/cores.hpp"
#include "embedding/model_files.hpp"

namespace embed_file {
namespace {

int parse_threads(const std::string& text) {
    int threads = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 || threads > 256) {
        throw std::invalid_argument("--threads is '" + text + "'; it must be from 1 to 256");
    }
    return threads;
}

bool would_overwrite_input(const Options& options) {
    const auto look_up = [](const std::string& path, int standard, struct stat& status) {
        return (path == "-" ? fstat(standard, &status) : stat(path.c_str(), &status)) == 0;
    };
    struct stat in = {};
    struct stat out = {};
    return look_up(options.input, STDIN_FILENO, in) &&
           look_up(options.output, STDOUT_FILENO, out) && S_ISREG(in.st_mode) &&
           in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

}  // namespace

const char* const usage = R"(Usage: embed_file [FLAG]... INPUT [OUTPUT]
Writes the embedding of each line of INPUT to OUTPUT, as JSON Lines.
INPUT may be - for standard input. OUTPUT is standard output by default.

  --model-dir DIR  folder with tokenizer.json and onnx/model.onnx
  --threads N      threads of the model [the cores that it may use, up to 8]
  --quiet          show no progress
  --help           print this and exit

Exit status: 0 done; 1 failed; 2 bad arguments; 3 done, but some lines were not valid text.
)";

Options parse_options(int argc, char** argv) {
    Options options;
    options.model_dir = embedding::default_model_dir();
    options.threads = static_cast<int>(std::min(common::usable_cores(), 8U));

    const option flags[] = {{"model-dir", required_argument, nullptr, 'm'},
                            {"threads", required_argument, nullptr, 't'},
                            {"quiet", no_argument, nullptr, 'q'},
                            {"help", no_argument, nullptr, 'h'},
                            {}};
    std::vector<std::string> files;
    while (optind < argc) {
        const std::string word = argv[optind];
        switch (getopt_long(argc, argv, "-:qh", flags, nullptr)) {
            case 1:
                files.emplace_back(optarg);
                break;
            case 'm':
                options.model_dir = optarg;
                break;
            case 't':
                options.threads = parse_threads(optarg);
                break;
            case 'q':
                options.quiet = true;
                break;
            case 'h':
                options.help = true;
                return options;
            case ':':
                throw std::invalid_argument(word + " needs a value");
            case '?':
                throw std::invalid_argument("unknown flag '" + word + "'");
            default:  // After "--".
                files.insert(files.end(), argv + optind, argv + argc);
                optind = argc;
        }
    }
    if (files.empty() || files.size() > 2) {
        throw std::invalid_argument("expected INPUT, and perhaps OUTPUT, but got " +
                                    std::to_string(files.size()) + " files");
    }
    options.input = files.front();
    if (files.size() == 2) options.output = files.back();
    if (would_overwrite_input(options)) {
        throw std::invalid_argument("the output is the same file as the input");
    }
    return options;
}

}  // namespace embed_file
