#include "pipeline.hpp"

#include <iostream>
#include <optional>
#include <stdexcept>

#include "embedding/tokenizer.hpp"
#include "feeder.hpp"
#include "model_stage.hpp"
#include "options.hpp"
#include "progress.hpp"
#include "reader.hpp"
#include "writer.hpp"

namespace embed_file {
namespace {

enum Stage : std::int64_t { read, tokenise, model, write, stage_count };
enum Exit { done, failed, bad_arguments, had_invalid_lines };

/// The edges' buffers, which bound the memory. The scheduler makes its batches from the lines that
/// are between the tokeniser and the writer.
constexpr std::uint64_t texts_in_flight = 32;
constexpr std::uint64_t lines_to_batch_from = 256;

void tokenise_line(const embedding::Tokenizer& tokenizer, weir::Firing& firing) {
    Item item(firing.input());
    if (item.label.content != Content::text) return;
    try {
        const embedding::Tokens tokens = tokenizer.encode(item.text());
        item.label.tokens = static_cast<std::uint32_t>(tokens.size());
        const bool has_only_start_and_end = tokens.size() <= 2;
        firing.output(has_only_start_and_end ? pack(item.label, Content::blank)
                                             : pack(item.label, Content::tokens, tokens));
    } catch (const std::invalid_argument&) {
        // iconv lets numbers past Unicode's last through.
        firing.output(pack(item.label, Content::error, std::string_view("not valid UTF-8")));
    }
}

/// Every rank declares all stages, and loads only what its own need.
class Pipeline {
public:
    Pipeline(const Options& options, const Place& place) : place_(place) {
        if (is_here(read)) reader_ = std::make_unique<Reader>(options.input);
        if (is_here(tokenise)) tokenizer_.emplace(options.model_dir);
        if (is_here(model)) model_.emplace(options.model_dir, options.threads);
        if (is_here(write)) writer_.emplace(options.output);
        if (is_here(write)) progress_.emplace(options.quiet);
    }

    Exit run() {
        weir::Carrier carrier(graph(), {/* threads */ 2, nullptr, place_.transport});
        weir::RunOptions options;
        // A failed run waits for its deferred firings, and nobody wants their embeddings any more.
        if (model_) options.on_failure = [this](const weir::RunResult&) { model_->give_up(); };
        if (carrier.start(options) != weir::Status::ok)
            throw std::runtime_error(weir::last_error());
        std::optional<Feeder> feeder;
        if (reader_) feeder.emplace(std::move(reader_), carrier, read);
        const weir::RunResult result = carrier.wait();
        if (feeder) feeder->check();
        // The rank where it failed reports it.
        if (!result && result.rank == place_.rank) throw std::runtime_error(result.message);
        if (!result) return failed;
        if (!writer_) return done;

        writer_->finish();
        progress_->summarise();
        return progress_->invalid_lines() == 0 ? done : had_invalid_lines;
    }

private:
    weir::Graph graph() {
        weir::Graph graph;
        graph.source(node(read, "read").serves());
        graph.compute(node(tokenise, "tokenise"),
                      [this](weir::Firing& firing) { tokenise_line(*tokenizer_, firing); });
        graph.compute(node(model, "model"),
                      [this](weir::Firing& firing) { model_->enqueue(firing); });
        graph.sink(node(write, "write"), [this](weir::Firing& firing) {
            const Item item(firing.input());
            writer_->write(firing.micro_batch() + 1, item);
            progress_->add(item);
        });
        graph.edge(read, tokenise, texts_in_flight);
        graph.chain({tokenise, model, write}, lines_to_batch_from);
        return graph;
    }

    [[nodiscard]] std::uint32_t rank_of(Stage stage) const {
        return static_cast<std::uint32_t>(stage * place_.rank_count / stage_count);
    }
    [[nodiscard]] bool is_here(Stage stage) const { return rank_of(stage) == place_.rank; }
    [[nodiscard]] weir::Node node(Stage stage, const char* name) const {
        return weir::Node(stage).name(name).rank(rank_of(stage));
    }

    Place place_;
    std::unique_ptr<Reader> reader_;
    std::optional<embedding::Tokenizer> tokenizer_;
    std::optional<ModelStage> model_;
    std::optional<Writer> writer_;
    std::optional<Progress> progress_;
};

}  // namespace

int run(int argc, char** argv, const Place& place) {
    Options options;
    try {
        options = parse_options(argc, argv);
    } catch (const std::invalid_argument& error) {
        if (place.rank == 0) std::cerr << "embed_file: " << error.what() << "\n\n" << usage;
        return bad_arguments;
    }
    if (options.help) {
        if (place.rank == 0) std::cout << usage;
        return done;
    }
    try {
        return Pipeline(options, place).run();
    } catch (const std::exception& error) {
        std::cerr << "embed_file: " << error.what() << '\n';
        return failed;
    }
}

}  // namespace embed_file
