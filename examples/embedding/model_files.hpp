// Where the model's files are.
#pragma once

#include <filesystem>

namespace embedding {

/// $WEIR_MODEL_DIR if it is set, else the folder that ./run downloads all-MiniLM-L6-v2 to.
std::filesystem::path default_model_dir();

/// Finds `name` in `model_dir` or in its onnx/ folder, where Hugging Face keeps model.onnx.
/// Throws std::runtime_error if it is in neither.
std::filesystem::path find_model_file(const std::filesystem::path& model_dir, const char* name);

}  // namespace embedding
