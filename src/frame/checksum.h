// The steps of XXH3-64 on long inputs, for both back ends. The xxHash library runs on neither a
// card nor Highway's dispatch, so it serves as the tests' reference.
//
// Stripes of 64 bytes are summed into eight lanes, which are scrambled after every span of 16
// stripes. The input's last 64 bytes form one more stripe, whatever their place.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace tegula::frame {

// Shorter inputs are extended with zeros, since XXH3 has other algorithms for them.
inline constexpr int kMinHashedBytes = 256;

inline constexpr int kHashLanes = 8;
inline constexpr int kStripeBytes = 8 * kHashLanes;
inline constexpr int kSpanStripes = 16;
inline constexpr uint32_t kScrambleFactor = 0x9E3779B1;
inline constexpr int kScrambleShift = 47;

struct HashKeys {
  // XXH3's default secret. Stripe s of a span uses the words from s, and scrambling the last eight.
  uint64_t secret[kSpanStripes + kHashLanes] = {
      0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072,
      0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8, 0x4C263A81E69035E0,
      0xCB00C391BB52283C, 0xA32E531B8B65D088, 0x4EF90DA297486471, 0xD8ACDEA946EF1938,
      0x3F349CE33F76FAA8, 0x1D4F0BC7C7BBDCF9, 0x3159B4CD4BE0518A, 0x647378D9C97E9FC8,
      0xC3EBD33483ACC5EA, 0xEB6313FAFFA081C5, 0x49DAF0B751DD0D17, 0x9E68D429265516D3,
      0xFCA1477D58BE162B, 0xCE31D07AD1B8F88F, 0x280416958F3ACB45, 0x7E404BBBCAFBD7AF};
  uint64_t start[kHashLanes] = {0xC2B2AE3D,         0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F,
                                0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x85EBCA77,
                                0x27D4EB2F165667C5, 0x9E3779B1};
  uint64_t last_stripe[kHashLanes] = {};
  uint64_t merge[kHashLanes] = {};

  constexpr HashKeys() {
    for (int lane = 0; lane < kHashLanes; ++lane) {
      last_stripe[lane] = SecretAt(121 + 8 * lane);
      merge[lane] = SecretAt(11 + 8 * lane);
    }
  }

 private:
  constexpr uint64_t SecretAt(int odd_byte) const {
    const int shift = 8 * (odd_byte % 8);
    return secret[odd_byte / 8] >> shift | secret[odd_byte / 8 + 1] << (64 - shift);
  }
};

// Stripes before the last one.
TEGULA_HOST_DEVICE constexpr int StripesIn(int bytes) { return (bytes - 1) / kStripeBytes; }

// `lanes` hold the sums after the last stripe.
TEGULA_HOST_DEVICE inline uint64_t FinishHash(const uint64_t* lanes, int bytes,
                                              const HashKeys& keys) {
  uint64_t hash = bytes * keys.start[1];
  for (int lane = 0; lane < kHashLanes; lane += 2) {
    const __uint128_t product = static_cast<__uint128_t>(lanes[lane] ^ keys.merge[lane]) *
                                (lanes[lane + 1] ^ keys.merge[lane + 1]);
    hash += static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
  return hash ^ hash >> 32;
}

}  // namespace tegula::frame
