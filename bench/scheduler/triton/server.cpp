#include "triton/server.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

#include "harness/measure.hpp"
#include "triton/api.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;
using triton::api;

/// The call that this worker has answered, and not yet released.
thread_local void* answered = nullptr;

std::string model_name(std::size_t index) {
    return "model_" + std::to_string(index);
}

void write_model(const fs::path& folder, const Model& model, const Deployment& deployment) {
    fs::create_directories(folder / "1");
    std::ofstream config(folder / "config.pbtxt");
    config << "backend: 'idle'\n"
           << "max_batch_size: " << max_batch_size << '\n'
           << "input { name: 'hold_us' data_type: TYPE_INT64 dims: 1 }\n"
           << "instance_group { kind: KIND_CPU count: 1\n";
    if (model.needs_pool) {
        config << "  rate_limiter { resources { name: 'pool' global: true count: 1 } }\n";
    }
    config << "}\n";
    if (deployment.has_batcher) {
        config << "dynamic_batching { max_queue_delay_microseconds: "
               << deployment.max_delay.count() << " }\n";
    }
    check(config.flush().good(), "a model's configuration can be written");
}

fs::path write_repository(const Deployment& deployment) {
    std::string folder = fs::temp_directory_path() / "weir-triton-XXXXXX";
    check(mkdtemp(folder.data()) != nullptr, "a temporary folder can be made");
    for (std::size_t i = 0; i < deployment.models.size(); ++i) {
        write_model(fs::path(folder) / model_name(i), deployment.models[i], deployment);
    }
    return folder;
}

triton::Server* start(const Deployment& deployment) {
    const fs::path repository = write_repository(deployment);
    triton::Options* options = nullptr;
    api().options_new(&options);
    api().set_repository(options, repository.c_str());
    api().set_backends(options, TRITON_BACKENDS);
    api().set_strict_config(options, true);
    if (std::ranges::any_of(deployment.models, &Model::needs_pool)) {
        api().set_rate_limiter(options, triton::rate_limit_on);
        api().add_resource(options, "pool", deployment.pool_size, -1);
    }
    // Whatever costs time and has no counterpart on Weir's side is off.
    api().set_pinned_bytes(options, 0);
    api().set_metrics(options, false);
    api().set_log_info(options, false);
    api().set_log_warn(options, false);
    // Its only error at start is that there is no GPU; real ones are returned.
    api().set_log_error(options, false);

    triton::Server* server = nullptr;
    api().server_new(&server, options);
    api().options_delete(options);
    fs::remove_all(repository);
    return server;
}

}  // namespace

TritonServer::TritonServer(const Deployment& deployment, Replies& replies)
    : server_(start(deployment)) {
    // The models have no outputs, so the allocator is never called.
    api().allocator_new(&allocator_, nullptr, nullptr, nullptr);
    calls_.reserve(deployment.callers());
    for (Caller caller = 0; caller < deployment.callers(); ++caller) {
        const std::size_t model = deployment.model_of(caller);
        calls_.push_back({caller, &replies, deployment.models[model].hold.count()});
        build_request(calls_.back(), model_name(model));
    }
}

void TritonServer::submit(Caller caller) {
    api().infer_async(server_, calls_[caller].request, nullptr);
}

void TritonServer::build_request(Call& call, const std::string& model) {
    constexpr std::array<std::int64_t, 2> one_row{1, 1};
    api().request_new(&call.request, server_, model.c_str(), 1);
    api().add_input(call.request, "hold_us", triton::type_int64, one_row.data(), one_row.size());
    api().append_input_data(call.request, "hold_us", &call.hold_us, sizeof call.hold_us,
                            triton::memory_cpu, 0);
    api().set_on_release(call.request, on_release, &call);
    api().set_on_response(call.request, allocator_, nullptr, on_response, &call);
}

void TritonServer::on_response(triton::Response* response, std::uint32_t /*flags*/, void* context) {
    api().check_response(response);
    api().response_delete(response);
    answered = context;
}

void TritonServer::on_release(triton::Request* /*request*/, std::uint32_t /*flags*/,
                              void* context) {
    check(std::exchange(answered, nullptr) == context, "a request is answered, then released");
    static_cast<Call*>(context)->replies->post({&context, 1});
}

}  // namespace bench
