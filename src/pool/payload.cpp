#include "pool/payload.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <atomic>

#include "base/huge_pages.hpp"
#include "base/refusal.hpp"
#include "base/units.hpp"
#include "pool/records.hpp"

namespace watchbill::pool {
namespace {

constexpr int most_attachments = 128;
constexpr int most_mappings =
    8192;  // of up to three parts each; the kernel's usual limit is 65,530

std::atomic<int> attachments;
std::atomic<int> mappings;

std::size_t padding_after(std::size_t size) { return -size % buffer_alignment; }

}  // namespace

Block copy_of(std::string_view bytes) {
  auto copy = std::make_shared<std::string>(bytes);
  return {copy, *copy};
}

std::shared_ptr<Attachment> Attachment::make(std::size_t size) {
  if (attachments >= most_attachments) return nullptr;
  Descriptor file(memfd_create("watchbill-payload", MFD_CLOEXEC));
  return file ? std::make_shared<Attachment>(std::move(file), size) : nullptr;
}

Attachment::Attachment(Descriptor file, std::size_t size) : file_(std::move(file)), size_(size) {
  ++attachments;
}

Attachment::~Attachment() { --attachments; }

// The layout: the number of buffers, the pickle's size, each buffer's size, the pickle, and the
// buffers, each aligned.
void pack_payload(const PayloadParts& parts, Packed& packed) {
  static constexpr std::array<char, buffer_alignment> zeros{};
  std::vector<std::uint64_t> table{parts.buffers.size(), 0};
  for (const auto part : parts.pickle) table[1] += part.size();
  for (const auto buffer : parts.buffers) table.push_back(buffer.size());

  std::vector<std::string_view> layout;
  layout.emplace_back(reinterpret_cast<const char*>(table.data()), table.size() * sizeof table[0]);
  layout.insert(layout.end(), parts.pickle.begin(), parts.pickle.end());
  std::size_t size = layout[0].size() + table[1];
  for (const auto buffer : parts.buffers) {
    layout.emplace_back(zeros.data(), padding_after(size));
    layout.push_back(buffer);
    size += padding_after(size) + buffer.size();
  }
  if (size > largest_record) {
    throw Refusal(
        "it is " + format_size(static_cast<MiB>(size) / bytes_per_mib) + ", and the limit is 1 TiB",
        "write it to a file and pass the path");
  }

  if (size >= large_payload) packed.attachment = Attachment::make(size);
  if (packed.attachment) {
    reserve_huge_pages(packed.attachment->descriptor(), size);
    for (const auto part : layout) write_all(packed.attachment->descriptor(), part);
    append_record(packed.record, Kind::attached);
  } else {
    packed.record.reserve(packed.record.size() + long_head + size);
    append_head(packed.record, Kind::payload, size);
    for (const auto part : layout) packed.record.append(part);
  }
}

PayloadParts unpack_payload(std::string_view payload) {
  std::size_t at = 0;
  const auto take = [&](std::size_t size) {
    if (size > payload.size() - at) throw BadRecord("a payload is cut short");
    return payload.substr(std::exchange(at, at + size), size);
  };
  const auto number = [&] { return read_as<std::uint64_t>(take(sizeof(std::uint64_t))); };
  const auto count = number();
  const auto pickle_size = number();
  std::vector<std::uint64_t> sizes;
  while (sizes.size() < count) sizes.push_back(number());

  PayloadParts parts{.pickle = {take(pickle_size)}};
  for (const auto size : sizes) {
    take(padding_after(at));
    parts.buffers.push_back(take(size));
  }
  return parts;
}

Block map_privately(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) < 0) return {};
  const auto size = static_cast<std::size_t>(status.st_size);
  const Mapping file = map_aligned(descriptor, size);
  if (!file) return {};
  const Block block{{file.get(), [file](void* /*start*/) { --mappings; }},
                    {static_cast<const char*>(file.get()), size}};
  return ++mappings > most_mappings ? copy_of(block.bytes) : block;
}

}  // namespace watchbill::pool
