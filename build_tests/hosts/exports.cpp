// Writes every export of a stuck process, whose objects all have the given name, into this folder.
#include <fstream>

#include "../../c_tests/observe/stuck.hpp"

int main(int /*argc*/, char** argv) {
    auto trace = weir::Trace::start();
    const Stuck stuck(argv[1]);
    std::ofstream("metrics.txt") << weir::export_metrics();
    std::ofstream("state.txt") << weir::export_state();
    std::ofstream("state.json") << weir::export_state(weir::StateFormat::json);
    std::ofstream("trace.json") << trace->export_json();
}
