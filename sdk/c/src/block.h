// Looks at 16 bytes of text at once. Only `wm_block_bits` differs between machines, so native tests cover the rest.
#ifndef WASMILL_BLOCK_H
#define WASMILL_BLOCK_H

#include <stdint.h>
#include <string.h>

#if defined(__wasm_simd128__)
#include <wasm_simd128.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

enum { WM_BLOCK_SIZE = 16 };

typedef signed char wm_block __attribute__((vector_size(WM_BLOCK_SIZE)));

static inline wm_block wm_block_at(const char *at) {
    wm_block block;
    memcpy(&block, at, sizeof block);
    return block;
}

// The top bit of each byte, with the first byte's lowest.
static inline unsigned wm_block_bits(wm_block block) {
#if defined(__wasm_simd128__)
    return (unsigned)wasm_i8x16_bitmask((v128_t)block);
#elif defined(__SSE2__)
    return (unsigned)_mm_movemask_epi8((__m128i)block);
#else
    uint64_t halves[2];
    memcpy(halves, &block, sizeof halves);
    // The product gathers the eight top bits in its highest byte.
    const uint64_t tops = 0x8080808080808080, gather = 0x0002040810204081;
    return (unsigned)((halves[0] & tops) * gather >> 56 | (halves[1] & tops) * gather >> 56 << 8);
#endif
}

// A bit for each byte that needs a closer look in a JSON string: a quote, a backslash, a control character,
// and what is not ASCII, which is negative here.
static inline unsigned wm_block_specials(wm_block block) {
    return wm_block_bits((wm_block)((block < ' ') | (block == '"') | (block == '\\')));
}

#endif
