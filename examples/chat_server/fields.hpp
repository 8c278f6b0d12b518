// Reads a JSON object strictly: every field is either taken, or refused by its name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "http/json.hpp"

namespace chat {

using http::Json;

/// `problem` goes on from the name, as in "is missing".
[[noreturn]] inline void refuse(const std::string& name, const std::string& problem) {
    throw http::ApiError(http::failure::invalid_request, name + ' ' + problem, name);
}

[[noreturn]] inline void refuse(const std::string& name, const Json& value,
                                const std::string& expected) {
    const bool is_short = value.is_number() || value.is_boolean();
    const std::string found = is_short ? http::to_text(value) : value.type_name();
    refuse(name, value.is_null() ? "is required" : "must be " + expected + ", not " + found);
}

inline std::string text_in(Json value, const std::string& name) {
    if (!value.is_string()) refuse(name, value, "a string");
    return std::move(value.get_ref<std::string&>());
}

inline std::uint32_t count_in(const Json& value, const std::string& name, std::uint32_t least,
                              std::uint32_t most) {
    const std::uint64_t count =
        value.is_number_unsigned() ? value.get<std::uint64_t>() : UINT64_MAX;
    if (count < least || count > most) {
        refuse(name, value,
               "a whole number from " + std::to_string(least) + " to " + std::to_string(most));
    }
    return static_cast<std::uint32_t>(count);
}

inline std::string item_name(const std::string& list, std::size_t index) {
    return list + '[' + std::to_string(index) + ']';
}

/// A field that is null counts as absent, as it does for OpenAI.
class Fields {
public:
    /// `name` is the object's own, or empty for a request's body.
    explicit Fields(Json object, const std::string& name = {})
        : object_(std::move(object)), prefix_(name.empty() ? "" : name + '.') {
        if (!object_.is_object()) refuse(name, object_, "an object");
    }

    [[nodiscard]] std::string name(const std::string& key) const { return prefix_ + key; }

    Json take(const char* key) { return std::exchange(object_[key], nullptr); }

    std::string text(const char* key) { return text_in(take(key), name(key)); }

    bool flag(const char* key) {
        const Json value = take(key);
        if (!value.is_null() && !value.is_boolean()) refuse(name(key), value, "true or false");
        return value == true;
    }

    std::optional<std::uint32_t> count(const char* key, std::uint32_t most) {
        const Json value = take(key);
        return value.is_null() ? std::nullopt : std::optional(count_in(value, name(key), 1, most));
    }

    std::optional<float> number(const char* key, int most) {
        const Json value = take(key);
        if (value.is_null()) return std::nullopt;
        if (!value.is_number() || value.get<float>() < 0 ||
            value.get<float>() > static_cast<float>(most)) {
            refuse(name(key), value, "a number from 0 to " + std::to_string(most));
        }
        return value.get<float>();
    }

    /// For a feature that the server lacks. Clients often send the value that asks for nothing.
    void allow_only(const char* key, std::initializer_list<Json> harmless) {
        const Json value = take(key);
        if (value.is_null() || std::count(harmless.begin(), harmless.end(), value) > 0) return;
        refuse(name(key), "is not supported, except as " + http::to_text(*harmless.begin()));
    }

    void refuse_the_rest() const {
        for (const auto& [key, value] : object_.items()) {
            if (!value.is_null()) refuse(name(key.substr(0, 100)), "is not supported");
        }
    }

private:
    Json object_;
    std::string prefix_;
};

}  // namespace chat
