#include "writer.hpp"

#include <nlohmann/json.hpp>

namespace embed_file {

/// Keeps the keys in order, and prints the fewest digits that give a float back.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool,
                                  std::int64_t, std::uint64_t, float>;

void Writer::write(std::int64_t line, const Item& item) {
    if (item.label.content == Content::blank) return;
    Json record;
    record["line"] = line;
    if (item.label.content == Content::error) {
        record["error"] = item.text();
    } else {
        record["tokens"] = item.label.tokens;
        record["embedding"] = item.numbers<float>();
    }
    const std::string text = record.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    // A record is some kilobytes, so it costs little to let the reader have each at once.
    if (std::fputs(text.c_str(), file()) == EOF || std::fflush(file()) == EOF) fail();
}

void Writer::finish() {
    file();
    // Some file systems report a failed write only now.
    if (file_.get_deleter()(file_.release()) == EOF) fail();
}

std::FILE* Writer::file() {
    if (!file_) file_ = open_file(path_, "wb");
    if (!file_) fail();
    return file_.get();
}

void Writer::fail() const {
    throw_errno("cannot write", path_ == "-" ? "standard output" : path_);
}

}  // namespace embed_file
