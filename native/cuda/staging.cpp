#include "cuda/staging.h"

#include <algorithm>
#include <cstring>
#include <thread>

namespace rf::cuda {
namespace {

constexpr std::uint64_t kMaxThreads = 4, kBytesForAThread = 2 << 20;

void copy_part(const std::vector<Copy>& copies, std::uint64_t part, std::uint64_t parts) {
  for (const auto& [to, from, size] : copies) {
    const std::uint64_t first = size * part / parts, end = size * (part + 1) / parts;
    std::memcpy(reinterpret_cast<void*>(to + first), reinterpret_cast<const void*>(from + first),
                end - first);
  }
}

}  // namespace

void stage(const std::vector<Copy>& copies) noexcept {
  std::uint64_t total = 0;
  for (const Copy& copy : copies) total += copy[2];
  const std::uint64_t parts = std::clamp<std::uint64_t>(total / kBytesForAThread, 1, kMaxThreads);
  std::thread helpers[kMaxThreads];
  for (std::uint64_t part = 1; part < parts; part++) {
    try {
      helpers[part] = std::thread(copy_part, std::cref(copies), part, parts);
    } catch (const std::exception&) {  // the system has no thread to spare
      copy_part(copies, part, parts);
    }
  }
  copy_part(copies, 0, parts);
  for (std::thread& helper : helpers) {
    if (helper.joinable()) helper.join();
  }
}

}  // namespace rf::cuda
