#include "embedding/model_files.hpp"

#include <cstdlib>
#include <stdexcept>

namespace embedding {

std::filesystem::path default_model_dir() {
    const char* chosen = std::getenv("WEIR_MODEL_DIR");
    return chosen != nullptr && *chosen != '\0' ? chosen : EMBEDDING_DOWNLOADED_MODEL_DIR;
}

std::filesystem::path find_model_file(const std::filesystem::path& model_dir, const char* name) {
    for (const auto& file : {model_dir / name, model_dir / "onnx" / name}) {
        if (std::filesystem::is_regular_file(file)) {
            return file;
        }
    }
    throw std::runtime_error(std::string("there is no ") + name + " in " + model_dir.string() +
                             "; the model folder needs tokenizer.json and onnx/model.onnx");
}

}  // namespace embedding
