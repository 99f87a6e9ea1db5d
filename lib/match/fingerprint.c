#include "base/crc32c.h"
#include "expr/checksum.h"
#include "match/matcher.h"

uint32_t walsift_route_fingerprint(const route_specs *route)
{
    return walsift_spec_checksum(policy_of(route), route->matchers->spec);
}

static uint32_t mix_text(uint32_t checksum, const char *text)
{
    return walsift_crc32c(checksum, text, strlen(text) + 1);
}

static uint64_t binding_fingerprint(const binding *b, uint8_t policy, const char *collation)
{
    uint32_t checksum = 0;
    for (uint32_t i = 0; i < b->condition_count; i++) {
        checksum = walsift_spec_checksum(checksum, b->conditions[i].spec);
        const char *zone = walsift_program_time_zone(b->conditions[i].program);
        if (zone && *zone && strcmp(zone, "UTC") != 0)
            checksum = mix_text(checksum, zone);
    }
    /* These decide which rows pass, too. The default policy and converge both leave a replica right. */
    if (b->condition_count > 0 && policy > WALSIFT_POLICY_CONVERGE)
        checksum = walsift_crc32c(checksum, &policy, 1);
    if (b->condition_count > 0 && collation)
        checksum = mix_text(checksum, collation);
    for (uint32_t i = 0; b->kept_columns && i < b->output->column_count; i++)
        checksum = mix_text(checksum, b->output->columns[i]->name);
    if (checksum == 0 && b->unconditional == (WALSIFT_ACTION_TRUNCATE << 1) - 1)
        return 1;
    return b->actions ? (uint64_t)checksum << 32 | b->unconditional << 16 | b->actions << 8 : 0;
}

uint64_t walsift_table_fingerprint(const route_matcher *m, const matched_table *table)
{
    if (m->only)
        return binding_fingerprint(&table->only->binding, m->only->policy, m->options.collation);
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        if (b->binding.actions && b->route->running && b->route->audience == FOR_COPIED_ROUTES)
            return 1;
    }
    return 0;
}
