#include "parcel.hpp"

#include <endian.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "calls.hpp"

namespace weir::mpi {
namespace {

constexpr std::size_t size_offset = WEIR_PACKET_HEADER_BYTES;
constexpr std::size_t body_offset = size_offset + sizeof(std::uint64_t);
constexpr std::size_t max_small_body = max_frame_bytes - body_offset;
constexpr std::size_t piece_bytes = std::size_t{16} << 20;
constexpr std::uint64_t goodbye_size = UINT64_MAX;

std::uint64_t body_size(std::string_view frame) {
    std::uint64_t size = 0;
    if (frame.size() >= body_offset) std::memcpy(&size, &frame[size_offset], sizeof size);
    size = le64toh(size);
    if (size != goodbye_size && frame.size() != body_offset + (size <= max_small_body ? size : 0)) {
        throw Error(Status::system_error, "a message is not one that this adapter wrote");
    }
    return size;
}

void write_frame(std::vector<char>& frame, std::uint64_t size, std::string_view bytes) {
    const std::uint64_t size_on_wire = htole64(size);
    frame.resize(body_offset + bytes.size());
    std::memcpy(&frame[size_offset], &size_on_wire, sizeof size_on_wire);
    bytes.copy(frame.data() + body_offset, bytes.size());
}

/// Not initialised.
Body allocate(std::size_t size) {
    void* buffer = std::malloc(size);
    if (buffer == nullptr) {
        throw Error(Status::out_of_memory,
                    "there is no memory for a body of " + std::to_string(size) + " bytes");
    }
    weir_body body{buffer, size, std::free, buffer};
    return Body(body);
}

char* bytes_of(const Body& body) {
    return static_cast<char*>(const_cast<void*>(body.data()));
}

void copy_header(std::string_view frame, Packet& packet) {
    std::memcpy(packet.header.data(), frame.data(), packet.header.size());
}

}  // namespace

std::optional<std::string_view> as_goodbye(std::string_view frame) {
    if (body_size(frame) != goodbye_size) return std::nullopt;
    return frame.substr(body_offset);
}

bool is_whole(std::string_view frame) {
    return body_size(frame) <= max_small_body;
}

void unpack_whole(std::string_view frame, Packet& packet) {
    copy_header(frame, packet);
    const std::string_view bytes = frame.substr(body_offset);
    if (bytes.size() <= WEIR_INLINE_BYTES) {
        weir_body few{bytes.data(), bytes.size(), nullptr, nullptr};
        packet.body = Body(few);
    } else {
        packet.body = allocate(bytes.size());
        bytes.copy(bytes_of(packet.body), bytes.size());
    }
}

void Parcel::pack(int rank, Packet& packet) {
    const std::string_view bytes = packet.body.text();
    const bool is_small = bytes.size() <= max_small_body;
    rank_ = rank;
    write_frame(frame_, bytes.size(), is_small ? bytes : std::string_view());
    std::memcpy(frame_.data(), packet.header.data(), packet.header.size());
    if (!is_small) body_ = std::move(packet.body);
}

void Parcel::pack_goodbye(int rank, std::string_view reason) {
    rank_ = rank;
    write_frame(frame_, goodbye_size, reason.substr(0, max_small_body));
}

template <class Start>
void Parcel::start_pieces(Start start) {
    for (std::size_t offset = 0; offset < body_.size(); offset += piece_bytes) {
        const auto count = static_cast<int>(std::min(piece_bytes, body_.size() - offset));
        start(bytes_of(body_) + offset, count, &requests_.emplace_back(MPI_REQUEST_NULL));
    }
}

void Parcel::start_sending(MPI_Comm communicator) {
    const auto send = [&](const char* data, int count, int tag, MPI_Request* request) {
        check(MPI_Isend(data, count, MPI_BYTE, rank_, tag, communicator, request), "MPI_Isend");
    };
    // The frame goes last, so that no receiver waits for a piece that MPI has refused.
    start_pieces([&](const char* data, int count, MPI_Request* request) {
        send(data, count, body_tag, request);
    });
    send(frame_.data(), static_cast<int>(frame_.size()), frame_tag,
         &requests_.emplace_back(MPI_REQUEST_NULL));
}

void Parcel::start_receiving(MPI_Comm communicator, int rank, std::string_view frame) {
    rank_ = rank;
    frame_.assign(frame.begin(), frame.end());
    if (is_whole(frame)) return;
    body_ = allocate(body_size(frame));
    start_pieces([&](char* data, int count, MPI_Request* request) {
        check(MPI_Irecv(data, count, MPI_BYTE, rank, body_tag, communicator, request), "MPI_Irecv");
    });
}

Packet Parcel::unpack() {
    const std::string_view frame(frame_.data(), frame_.size());
    Packet packet{{}, std::move(body_)};
    is_whole(frame) ? unpack_whole(frame, packet) : copy_header(frame, packet);
    return packet;
}

bool Parcel::is_complete() {
    while (!requests_.empty() && has_completed(requests_.back())) {
        requests_.pop_back();
    }
    return requests_.empty();
}

void Parcel::abandon() noexcept {
    for (MPI_Request& request : requests_) {
        if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    }
}

}  // namespace weir::mpi
