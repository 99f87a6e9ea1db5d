/* Escaping and UTF-8 checking, 32 bytes at a time. */
#include "output/escape.h"

#if defined(__GNUC__) && defined(__x86_64__)

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum {
    BLOCK = 32,
    TWO_BLOCKS = 64
};

AVX2 static inline __m256i load(const char *from)
{
    return _mm256_loadu_si256((const void *)from);
}

AVX2 static inline void store(char *to, __m256i block)
{
    _mm256_storeu_si256((void *)to, block);
}

AVX2 static inline __m256i equal(__m256i block, uint8_t byte)
{
    return _mm256_cmpeq_epi8(block, _mm256_set1_epi8((char)byte));
}

AVX2 static inline __m256i at_least(__m256i block, uint8_t byte)
{
    return _mm256_cmpeq_epi8(_mm256_max_epu8(block, _mm256_set1_epi8((char)byte)), block);
}

AVX2 static inline uint32_t top_bits(__m256i block)
{
    return (uint32_t)_mm256_movemask_epi8(block);
}

AVX2 static inline __m256i needing_escape(__m256i block)
{
    return ~at_least(block, ' ') | equal(block, '"') | equal(block, '\\');
}

/* Marks the bytes of `block` that cannot stand after the three bytes before them. */
AVX2 static inline __m256i utf8_faults(__m256i previous, __m256i block)
{
    __m256i seam = _mm256_permute2x128_si256(previous, block, 0x21);
    __m256i back1 = _mm256_alignr_epi8(block, seam, 15);
    __m256i back2 = _mm256_alignr_epi8(block, seam, 14);
    __m256i back3 = _mm256_alignr_epi8(block, seam, 13);

    __m256i must_continue = at_least(back1, 0xC0) | at_least(back2, 0xE0) | at_least(back3, 0xF0);
    __m256i continues = equal(block & _mm256_set1_epi8((char)0xC0), 0x80);
    __m256i never_legal = equal(block, 0xC0) | equal(block, 0xC1) | at_least(block, 0xF5);
    __m256i from_90 = at_least(block, 0x90);
    __m256i from_a0 = at_least(block, 0xA0);
    __m256i overlong = (equal(back1, 0xE0) & ~from_a0) | (equal(back1, 0xF0) & ~from_90);
    __m256i no_character = (equal(back1, 0xED) & from_a0) | (equal(back1, 0xF4) & from_90);
    return (must_continue ^ continues) | never_legal | overlong | no_character;
}

AVX2 static bool is_utf8(const char *text, size_t size)
{
    __m256i previous = _mm256_setzero_si256();
    __m256i faults = previous;
    for (; size >= BLOCK; text += BLOCK, size -= BLOCK) {
        faults |= utf8_faults(previous, load(text));
        previous = load(text);
    }
    /* The zeros after the end expose a character that is cut off. */
    char last[BLOCK] = { 0 };
    memcpy(last, text, size);
    return !top_bits(faults | utf8_faults(previous, load(last)));
}

/* Writes up to a block of text, from which two blocks can be read. */
AVX2 static inline char *put_block(char *at, const char *text, size_t size)
{
    uint32_t escapes = top_bits(needing_escape(load(text))) & (uint32_t)((UINT64_C(1) << size) - 1);
    size_t done = 0;
    for (; escapes; escapes &= escapes - 1) {
        size_t next = (size_t)__builtin_ctz(escapes);
        store(at, load(text + done));
        at += next - done;
        if (LIKELY(text[next] >= ' ')) {
            *at++ = '\\';
            *at++ = text[next];
        } else {
            at = walsift_json_put_escape(at, (uint8_t)text[next]);
        }
        done = next + 1;
    }
    store(at, load(text + done));
    return at + (size - done);
}

/* Copies 16 to 64 bytes as two overlapping halves. False if they are not all plain ASCII. */
AVX2 static inline bool copy_plain(char *at, const char *text, size_t size)
{
    if (size < BLOCK) {
        __m256i both = _mm256_loadu2_m128i((const void *)(text + size - 16), (const void *)text);
        _mm256_storeu2_m128i((void *)(at + size - 16), (void *)at, both);
        return !top_bits(both | needing_escape(both));
    }
    __m256i first = load(text);
    __m256i last = load(text + size - BLOCK);
    store(at, first);
    store(at + size - BLOCK, last);
    return !top_bits(first | last | needing_escape(first) | needing_escape(last));
}

AVX2 NOINLINE static char *escape_blocks(char *at, const char *text, size_t size)
{
    const char *rest = text;
    size_t left = size;
    __m256i all_bits = _mm256_setzero_si256();
    for (; left >= TWO_BLOCKS; rest += BLOCK, left -= BLOCK) {
        all_bits |= load(rest);
        at = put_block(at, rest, BLOCK);
    }
    if (size >= TWO_BLOCKS && copy_plain(at, rest, left)) {
        at += left;
    } else {
        char padded[TWO_BLOCKS + BLOCK] = { 0 };
        memcpy(padded, rest, left);
        all_bits |= load(padded) | load(padded + BLOCK);
        at = put_block(at, padded, left < BLOCK ? left : BLOCK);
        if (left > BLOCK)
            at = put_block(at, padded + BLOCK, left - BLOCK);
    }
    return !top_bits(all_bits) || is_utf8(text, size) ? at : NULL;
}

AVX2 static char *escape_avx2(char *at, const char *text, size_t size)
{
    if (size >= 16 && size <= TWO_BLOCKS && copy_plain(at, text, size))
        return at + size;
    return escape_blocks(at, text, size);
}

text_escaper *walsift_json_vector_escaper(void)
{
    return __builtin_cpu_supports("avx2") ? escape_avx2 : NULL;
}

#else

text_escaper *walsift_json_vector_escaper(void)
{
    return NULL;
}

#endif
