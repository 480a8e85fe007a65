// The CUDA kernels as host C++. As a library it runs one launch. With AS_PROGRAM, which is for the
// sanitizers, it runs the parcels that come on its input, each in allocations of the exact sizes.
#include "cuda/on_host.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using rf::cuda::Byte;

extern "C" void launch(int kernel, unsigned blocks, Byte* upload, Byte* scratch,
                       std::uint64_t stages_at, unsigned count, bool backwards) {
  rf::cuda::run_on_host(static_cast<rf::cuda::Kernel>(kernel), blocks,
                        {upload, scratch, stages_at, count}, backwards);
}

#if defined(AS_PROGRAM)

static void receive(void* to, std::size_t size) {
  if (size && std::fread(to, size, 1, stdin) != 1) std::exit(0);
}

static std::uint64_t number() {
  std::uint64_t value;
  receive(&value, sizeof value);
  return value;
}

int main() {
  for (bool backwards = false;; backwards = !backwards) {
    std::vector<Byte> upload(number()), scratch(number(), backwards ? 0xA5 : 0x3C);
    const std::uint64_t addresses_at = number(), flags_at = number(), flags = number();
    receive(upload.data(), upload.size());
    std::vector<std::vector<Byte>> arrays(number());
    for (std::size_t i = 0; i < arrays.size(); i++) {
      arrays[i] = std::vector<Byte>(number(), 0xA5);
      const Byte* address = arrays[i].data();
      std::memcpy(&upload[addresses_at + 8 * i], &address, 8);
    }
    for (std::uint64_t launches = number(); launches > 0; launches--) {
      std::uint64_t fields[5];
      receive(fields, sizeof fields);
      launch(fields[0], fields[1], upload.data(), scratch.data(), fields[3], fields[4], backwards);
    }
    std::fwrite(&upload[flags_at], 1, flags, stdout);
    for (const auto& array : arrays) std::fwrite(array.data(), 1, array.size(), stdout);
    std::fflush(stdout);
  }
}

#endif
