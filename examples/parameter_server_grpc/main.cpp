// Reads the command line, and becomes the server or a worker.
#include <charconv>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "roles.hpp"

namespace {

constexpr const char* usage = R"(Usage: parameter_server_grpc serve [OPTION...]
       parameter_server_grpc work --server HOST:PORT --id N [OPTION...]

For the server:
  --host HOST         where to listen (127.0.0.1)
  --port N            0 picks a free one (0)
  --port-file FILE    where to write the port
  --workers N         it waits for the workers 0 to N - 1; others can join (4)
  --rounds N          (200)
  --silence-ms N      a worker that is silent for this long is evicted (10000)

For both, and needed for any address but loopback:
  --certificate FILE, --key FILE   this side's own, in PEM
  --ca FILE           who must have signed the other side's certificate
  --token-file FILE   its first line is a secret that both sides know
  --insecure          do without all that
)";

class Flags {
public:
    explicit Flags(const std::vector<std::string>& words) {
        for (std::size_t i = 0; i < words.size(); ++i) {
            std::string& value = values_[words[i]];
            if (words[i] == "--insecure") {
                value = "yes";
            } else if (++i < words.size()) {
                value = words[i];
            } else {
                throw std::runtime_error(words.back() + " is unknown or needs a value");
            }
        }
    }

    /// A flag with no `fallback` is required.
    std::string text(const std::string& flag, const char* fallback = nullptr) {
        if (auto given = values_.extract(flag)) return given.mapped();
        if (fallback == nullptr) throw std::runtime_error(flag + " is required");
        return fallback;
    }

    template <class Number>
    Number number(const std::string& flag, const char* fallback = nullptr) {
        const std::string digits = text(flag, fallback);
        const char* end = digits.data() + digits.size();
        Number value = 0;
        const auto read = std::from_chars(digits.data(), end, value);
        if (read.ptr == end && read.ec == std::errc()) return value;
        throw std::runtime_error(flag + " cannot be \"" + digits + "\"");
    }

    /// An empty file is an error, since it would turn a protection off.
    std::string file(const std::string& flag) {
        if (values_.count(flag) == 0) return "";
        const std::string path = text(flag);
        std::ostringstream contents;
        if (contents << std::ifstream(path).rdbuf()) return contents.str();
        throw std::runtime_error(flag + ": \"" + path + "\" is empty or cannot be read");
    }

    void check_all_used() const {
        if (!values_.empty()) throw std::runtime_error("unknown option " + values_.begin()->first);
    }

private:
    std::map<std::string, std::string> values_;
};

weir::GrpcSecurity read_security(Flags& flags) {
    weir::GrpcSecurity security;
    security.certificate = flags.file("--certificate");
    security.private_key = flags.file("--key");
    security.trusted_ca = flags.file("--ca");
    const std::string token = flags.file("--token-file");
    // Searched from 1, so that an empty line is refused and not taken for no token.
    security.token = token.substr(0, token.find_first_of("\r\n", 1));
    security.insecure = !flags.text("--insecure", "").empty();
    return security;
}

int run_server(Flags flags) {
    weir::GrpcServerOptions options;
    options.host = flags.text("--host", "127.0.0.1");
    options.port = flags.number<std::uint16_t>("--port", "0");
    options.coordinator.members =
        weir::Members::first(flags.number<std::uint16_t>("--workers", "4"));
    options.silence_limit = std::chrono::milliseconds(flags.number<int>("--silence-ms", "10000"));
    options.security = read_security(flags);
    const auto rounds = flags.number<std::uint64_t>("--rounds", "200");
    const auto port_file = flags.text("--port-file", "");
    flags.check_all_used();
    return serve(options, rounds, port_file) ? 0 : 1;
}

int run_client(Flags flags) {
    const auto address = flags.text("--server");
    const auto id = flags.number<weir::MemberId>("--id");
    const auto security = read_security(flags);
    flags.check_all_used();
    work(weir::GrpcClient(address, id, security), id);
    return 0;
}

}  // namespace

int main(int argc, char** argv) try {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::string role = argc > 1 ? argv[1] : "";
    if (role == "serve") return run_server(Flags({argv + 2, argv + argc}));
    if (role == "work") return run_client(Flags({argv + 2, argv + argc}));
    std::fputs(usage, role == "--help" ? stdout : stderr);
    return role == "--help" ? 0 : 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
