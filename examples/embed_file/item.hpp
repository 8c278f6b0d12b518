// One line on its way through the stages. It has no pointers, so it can go to another process.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include <weir/interceptor.hpp>

namespace embed_file {

enum class Content : std::uint16_t { text, tokens, embedding, blank, error };

struct Label {
    /// The share of the input that ends with this line, or -1 if that is unknown.
    double progress = -1;
    std::uint32_t tokens = 0;
    Content content = Content::text;
    /// 1 for the first line of each of the model's batches.
    std::uint16_t new_batches = 0;
};

/// A view of a body that `pack` made: a label, and then the content.
class Item {
public:
    explicit Item(weir::BodyView body) : bytes_(body.text().substr(sizeof label)) {
        std::memcpy(&label, body.data(), sizeof label);
    }

    [[nodiscard]] std::string_view text() const { return bytes_; }

    template <class Number>
    [[nodiscard]] std::vector<Number> numbers() const {
        std::vector<Number> numbers(bytes_.size() / sizeof(Number));
        bytes_.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(Number));
        return numbers;
    }

    Label label;

private:
    std::string_view bytes_;
};

/// `elements` is a string or a vector of numbers.
template <class Elements = std::string>
weir::Body pack(Label label, Content content, const Elements& elements = {}) {
    label.content = content;
    std::string bytes(reinterpret_cast<const char*>(&label), sizeof label);
    bytes.append(reinterpret_cast<const char*>(elements.data()),
                 elements.size() * sizeof(*elements.data()));
    return weir::Body::text(std::move(bytes));
}

}  // namespace embed_file
