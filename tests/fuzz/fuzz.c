#include "fuzz/fuzz.h"

#include <stdlib.h>

enum {
    PIECE_SEPARATOR = 0xF7,
    MEMORY_CAP = 16 << 20,
    FIXED_BYTES = 256 << 10,
    BYTES_PER_INPUT_BYTE = 256
};

typedef struct kept_block {
    struct kept_block *next;
    buffer bytes;
} kept_block;

static const walsift_allocator c_library;
static kept_block *kept_blocks;
static const char *input_label;

void fuzz_label_input(const char *label)
{
    input_label = label;
}

void fuzz_fail(const char *file, int line, const char *condition, const char *detail)
{
    fail_test("%s: %s:%d: %s does not hold. %s", input_label ? input_label : "fault", file, line, condition,
              detail);
}

buffer *kept_buffer(void)
{
    kept_block *block = malloc(sizeof *block);
    REQUIRE(block);
    *block = (kept_block){ kept_blocks, { .allocator = &c_library } };
    kept_blocks = block;
    return &block->bytes;
}

void *kept_memory(size_t size)
{
    buffer *owner = kept_buffer();
    owner->data = calloc(size ? size : 1, 1);
    REQUIRE(owner->data);
    return owner->data + (size == 0);
}

walsift_bytes kept_copy(const void *data, size_t size)
{
    char *copy = kept_memory(size);
    return (walsift_bytes){ size ? memcpy(copy, data, size) : copy, size };
}

const char *kept_string(walsift_bytes bytes)
{
    return memcpy(kept_memory(bytes.size + 1), bytes.data, bytes.size);
}

walsift_bytes take_piece(cursor *input)
{
    const uint8_t *separator = memchr(input->at, PIECE_SEPARATOR, cursor_left(input));
    walsift_bytes piece = kept_copy(input->at, (size_t)((separator ? separator : input->end) - input->at));
    input->at = separator ? separator + 1 : input->end;
    return piece;
}

walsift_bytes take_rest(cursor *input)
{
    walsift_bytes rest = kept_copy(input->at, cursor_left(input));
    input->at = input->end;
    return rest;
}

bool same_bytes(walsift_bytes a, walsift_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

walsift_status checked(walsift_status status, walsift_error *error)
{
    if (status >= 0)
        return status;
    REQUIRE(error->status == status);
    REQUIRE(error->message[0] && memchr(error->message, 0, sizeof error->message));
    REQUIRE(strlen(error->sqlstate) == 0 || strlen(error->sqlstate) == sizeof error->sqlstate - 1);
    error->status = WALSIFT_OK;
    return status;
}

static void *resize_below_cap(void *context, void *block, size_t size)
{
    fuzz_memory *memory = context;
    if (size <= MEMORY_CAP && memory->counted.live_bytes <= MEMORY_CAP)
        return memory->counted.allocator.resize(&memory->counted, block, size);
    memory->capped = true;
    return NULL;
}

static void release_counted(void *context, void *block)
{
    fuzz_memory *memory = context;
    memory->counted.allocator.release(&memory->counted, block);
}

const walsift_allocator *memory_start(fuzz_memory *memory, size_t fail_at)
{
    *memory = (fuzz_memory){ .allocator = { memory, resize_below_cap, release_counted } };
    test_allocator_init(&memory->counted, fail_at, FAIL_ONCE);
    return &memory->allocator;
}

void memory_finish(const fuzz_memory *memory, size_t input_size)
{
    REQUIRE(memory->counted.live == 0);
    if (input_size != ANY_SIZE)
        REQUIRE(!memory->capped &&
                memory->counted.peak_bytes <= FIXED_BYTES + BYTES_PER_INPUT_BYTE * input_size);
}

static fuzz_target *find_target(const char *name)
{
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {
        { "copy", fuzz_copy },   { "expr", fuzz_expr },       { "forms", fuzz_forms },
        { "state", fuzz_state }, { "stream", fuzz_stream },   { "values", fuzz_values },
        { "wal", fuzz_wal },     { "parsers", fuzz_parsers },
    };
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (strcmp(name, targets[i].name) == 0)
            return targets[i].run;
    }
    fail_test("there is no fuzz target \"%s\"", name);
}

void fuzz_run(const char *target, const void *data, size_t size)
{
    find_target(target)(cursor_over(kept_copy(data, size).data, size));
    while (kept_blocks) {
        kept_block *block = kept_blocks;
        kept_blocks = block->next;
        free(block->bytes.data);
        free(block);
    }
}
