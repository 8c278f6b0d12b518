// Stands in for libFuzzer under any compiler: runs the files of a corpus, if that folder exists,
// and then seeded mutations of them.

#include <dirent.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
extern "C" __attribute__((weak)) int LLVMFuzzerInitialize(int* argc, char*** argv);

namespace {

using Input = std::vector<std::uint8_t>;

constexpr int mutations = 500;

std::vector<Input> read_corpus(const std::string& folder) {
    std::vector<Input> inputs(1);
    DIR* entries = opendir(folder.c_str());
    if (entries == nullptr) return inputs;
    while (const dirent* entry = readdir(entries)) {
        if (entry->d_name[0] == '.') continue;
        const std::string path = folder + "/" + entry->d_name;
        std::FILE* file = std::fopen(path.c_str(), "rb");
        if (file == nullptr) {
            std::perror(path.c_str());
            std::exit(1);
        }
        Input& input = inputs.emplace_back();
        for (int byte = 0; (byte = std::fgetc(file)) != EOF;) {
            input.push_back(static_cast<std::uint8_t>(byte));
        }
        std::fclose(file);
    }
    closedir(entries);
    // So that the mutations do not depend on the folder's order.
    std::sort(inputs.begin(), inputs.end());
    return inputs;
}

Input mutated(Input input) {
    static unsigned seed = 1;
    const auto below = [](std::size_t bound) { return rand_r(&seed) % bound; };
    if (input.empty() || below(4) == 0) {
        const std::size_t kept = input.size();
        input.resize(below(kept + 256) + 1);
        for (std::size_t at = kept; at < input.size(); ++at) {
            input[at] = below(256);
        }
    }
    for (std::size_t changes = below(4) + 1; changes > 0; --changes) {
        input[below(input.size())] = below(2) == 0 ? below(256) : below(2) * 255;
    }
    return input;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fprintf(stderr, "Usage: %s CORPUS_FOLDER\n", argv[0]);
        return 2;
    }
    const std::vector<Input> corpus = read_corpus(argv[1]);
    if (LLVMFuzzerInitialize != nullptr) LLVMFuzzerInitialize(&argc, &argv);
    for (const Input& input : corpus) {
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    for (int count = 0; count < mutations; ++count) {
        const Input input = mutated(corpus[count % corpus.size()]);
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    std::printf("%zu inputs and %d mutations\n", corpus.size(), mutations);
}
