/* Which collation an operation has, by the server's rules, and whether we can reproduce it. */
#include "expr/bind.h"

#include "expr/icu.h"

#include <stdio.h>

/* Of two operands, the stronger one's collation holds. Without any, it is the database's default. */
enum {
    STRENGTH_DEFAULT,
    STRENGTH_ASSUMED, /* A column that the facts do not cover. */
    STRENGTH_IMPLICIT,
    STRENGTH_CONFLICT,
    STRENGTH_EXPLICIT
};

enum {
    USE_ORDER,
    USE_CHARACTERS,
    REFUSAL_BYTES = 320
};

typedef struct collation_choice {
    walsift_collation_facts facts; /* Its `name` is NULL if nothing is known. */
    bool from_catalog;
    bool opened[2];
    const collation *open[2]; /* By use. */
    struct collation_choice *next;
} collation_choice;

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static collation_choice *intern_collation(binding *b, const walsift_collation_facts *facts, bool from_catalog)
{
    for (collation_choice *c = b->collations; c; c = c->next)
        if (strcmp(or_empty(c->facts.name), or_empty(facts->name)) == 0 &&
            (!c->facts.oid || !facts->oid || c->facts.oid == facts->oid))
            return c;
    collation_choice *c = walsift_bind_alloc(b, sizeof *c);
    if (c) {
        *c = (collation_choice){ .facts = *facts, .from_catalog = from_catalog, .next = b->collations };
        b->collations = c;
    }
    return c;
}

/* What a name means on every server; any other is taken for a locale of the C library. */
static walsift_collation_facts facts_by_name(const char *name)
{
    walsift_collation_facts facts = { .name = name, .provider = WALSIFT_PROVIDER_LIBC, .collate = name };
    size_t size = strlen(or_empty(name));
    if (!name)
        return facts;
    if (strcmp(name, "ucs_basic") == 0)
        facts.collate = "C";
    else if (walsift_word_listed("pg_c_utf8 pg_unicode_fast", name))
        facts.provider = WALSIFT_PROVIDER_BUILTIN;
    else if (strcmp(name, "unicode") == 0 || (size > 6 && strcmp(name + size - 6, "-x-icu") == 0))
        facts.provider = WALSIFT_PROVIDER_ICU;
    facts.ctype = facts.collate;
    return facts;
}

/* A NULL name gives the collation of which nothing is known. */
static collation_choice *collation_named(binding *b, const char *name)
{
    const walsift_collation_facts *known = name ? walsift_catalog_find_collation(b->catalog, name) : NULL;
    walsift_collation_facts guessed = facts_by_name(name);
    return intern_collation(b, known ? known : &guessed, known != NULL);
}

static collation_choice *collation_by_oid(binding *b, uint32_t oid)
{
    const walsift_collation_facts *facts = walsift_catalog_get_collation(b->catalog, oid);
    if (facts)
        return intern_collation(b, facts, true);
    bool is_c = oid == 950 || oid == 951; /* "C" and "POSIX", on every server. */
    return collation_named(b, is_c ? "C" : b->fallback_collation);
}

static void merge_operands(binding *b, const bound_node *node, collation_choice **choice, uint8_t *strength)
{
    *choice = NULL;
    *strength = STRENGTH_DEFAULT;
    for (uint32_t i = 0; i < node->count; i++) {
        const bound_node *operand = node->operands[i];
        if (operand->collation_strength > *strength) {
            *choice = operand->collation;
            *strength = operand->collation_strength;
        } else if (operand->collation_strength == *strength && operand->collation != *choice) {
            if (*strength == STRENGTH_EXPLICIT)
                walsift_bind_fail(b, "42P21", operand->offset,
                                  "collation mismatch between explicit collations");
            else
                *strength = STRENGTH_CONFLICT;
        }
    }
}

void walsift_derive_collation(binding *b, bound_node *node)
{
    if (!node->type.sql->collatable)
        return;
    merge_operands(b, node, &node->collation, &node->collation_strength);
    if (node->type.sql->oid == OID_NAME && node->collation_strength == STRENGTH_DEFAULT) {
        node->collation = collation_named(b, "C");
        node->collation_strength = STRENGTH_IMPLICIT;
    }
}

void walsift_bind_known_collation(binding *b, bound_node *node, uint32_t oid)
{
    /* A type that we do not know may have a collation too, and passes it to its text. */
    if (oid && oid != WALSIFT_DEFAULT_COLLATION_OID) {
        node->collation = collation_by_oid(b, oid);
        node->collation_strength = STRENGTH_IMPLICIT;
    }
}

void walsift_bind_column_collation(binding *b, bound_node *column, const walsift_column *definition)
{
    uint32_t known = walsift_catalog_column_collation(b->catalog, b->relation, definition);
    walsift_bind_known_collation(b, column, known);
    if (!known && column->type.sql->collatable && !column->collation) {
        column->collation = collation_named(b, b->fallback_collation);
        column->collation_strength = STRENGTH_ASSUMED;
    }
}

static bool is_c_locale(const char *name)
{
    return name && (strcmp(name, "C") == 0 || strcmp(name, "POSIX") == 0);
}

/* A name that is neither in the facts nor a locale here could be anything, even nondeterministic. */
static bool is_recognized(const collation_choice *c)
{
    if (c->from_catalog || c->facts.provider != WALSIFT_PROVIDER_LIBC || is_c_locale(c->facts.collate))
        return true;
    collation probe = { .locale = walsift_locale_open(c->facts.collate, LC_COLLATE_MASK) };
    bool found = probe.locale != (locale_t)0;
    walsift_collation_close(&probe);
    return found;
}

bound_node *walsift_bind_collate(binding *b, bound_node *operand, const char *name, uint32_t offset)
{
    if (!operand->type.sql->collatable && !is_unknown(operand->type))
        return walsift_bind_fail(b, "42804", offset, "collations are not supported by type %s",
                                 walsift_bind_type_label(b, operand->type));
    bool is_default = strcmp(name, "default") == 0;
    collation_choice *choice =
        is_default ? collation_by_oid(b, WALSIFT_DEFAULT_COLLATION_OID) : collation_named(b, name);
    bound_node *node = walsift_node_relabel(b, operand, operand->type);
    if (!choice || !node)
        return NULL;
    if (!is_default && !is_recognized(choice))
        return walsift_bind_fail(
            b, "42704", offset,
            "collation \"%s\" is neither among the catalog facts nor a locale installed here", name);
    node->collation = choice;
    node->collation_strength = STRENGTH_EXPLICIT;
    return node;
}

static const char *database_encoding(const binding *b)
{
    const walsift_database_facts *database = walsift_catalog_get_database(b->catalog);
    return database && database->encoding ? database->encoding : "UTF8";
}

static bool encoding_among(const binding *b, const char *names)
{
    return walsift_word_listed(names, database_encoding(b));
}

/* Why we cannot reproduce a collation; NULL if we can, and then `out` is open unless it works as "C" does. */
static const char *try_collation(const binding *b, const walsift_collation_facts *facts, int use,
                                 collation *out)
{
    const char *name = use == USE_ORDER || !facts->ctype ? facts->collate : facts->ctype;
    if (facts->provider == WALSIFT_PROVIDER_ICU)
        return facts->rules                 ? "it has rules of its own"
               : !encoding_among(b, "UTF8") ? "the database's encoding is not UTF8"
                                            : walsift_icu_open(or_empty(name), facts->version, out);
    if (is_c_locale(name) || (facts->provider == WALSIFT_PROVIDER_BUILTIN && use == USE_ORDER))
        return use != USE_ORDER || encoding_among(b, "UTF8 LATIN1 SQL_ASCII")
                   ? NULL
                   : "it goes by the bytes of the database's encoding";
    if (facts->provider != WALSIFT_PROVIDER_LIBC)
        return "it goes by the server's own Unicode tables";
    if (!encoding_among(b, "UTF8"))
        return "the database's encoding is not UTF8";
    if (facts->version && facts->version[0] && strcmp(facts->version, walsift_locale_version()) != 0)
        return "the server's C library has another version than ours";
    out->locale = walsift_locale_open(or_empty(name), use == USE_ORDER ? LC_COLLATE_MASK : LC_CTYPE_MASK);
    return out->locale ? NULL : "its locale is not installed here";
}

static const collation *open_collation(binding *b, collation_choice *choice, int use)
{
    if (choice->opened[use])
        return choice->open[use];
    choice->opened[use] = true;
    b->uses_facts = b->uses_facts || choice->from_catalog;
    collation made = { .next = b->extras.collations, .nondeterministic = choice->facts.nondeterministic };
    const char *work = use == USE_ORDER ? "ordering text" : "folding or classifying characters";
    const char *reason = choice->facts.name ? try_collation(b, &choice->facts, use, &made) : "";
    if (!reason && !made.locale && !made.icu)
        return NULL;
    if (reason) {
        char text[REFUSAL_BYTES];
        if (choice->facts.name)
            (void)snprintf(
                text, sizeof text,
                "%s under the collation \"%s\" is not supported: %s; add COLLATE \"C\" if that will do", work,
                choice->facts.name, reason);
        else
            (void)snprintf(
                text, sizeof text,
                "%s needs a collation, which the stream does not carry: add COLLATE \"C\" or another, "
                "or name the database's in the options (--collation)",
                work);
        made.refusal = walsift_bind_keep_text(b, text);
    }
    collation *kept = walsift_bind_alloc_lasting(b, sizeof *kept);
    if (!kept) {
        walsift_collation_close(&made);
        return NULL;
    }
    *kept = made;
    b->extras.collations = kept;
    choice->open[use] = kept;
    return kept;
}

static void refuse_if_lacking(binding *b, const collation_choice *choice, const collation *opened,
                              uint32_t offset)
{
    if (opened && opened->refusal && b->status == WALSIFT_OK)
        b->status = FAIL_AT(b->context.error, choice->facts.name ? WALSIFT_ERR_UNSUPPORTED : WALSIFT_ERR_BIND,
                            choice->facts.name ? "0A000" : "42P22", offset, "%s", opened->refusal);
}

const collation *walsift_bind_default_characters(binding *b, bool folds, uint32_t offset)
{
    collation_choice *choice = collation_by_oid(b, WALSIFT_DEFAULT_COLLATION_OID);
    const collation *opened = choice ? open_collation(b, choice, USE_CHARACTERS) : NULL;
    if (folds)
        refuse_if_lacking(b, choice, opened, offset);
    return opened;
}

/* The strings in jsonb are ordered by the default collation. */
static bool has_text(const bound_node *call, bool orders)
{
    for (uint32_t i = 0; i < call->count; i++) {
        const sql_type *type = call->operands[i]->type.sql;
        if (type->collatable || (orders && (type->element ? type->element : type)->oid == OID_JSONB))
            return true;
    }
    return false;
}

void walsift_require_collation(binding *b, bound_node *call, uint32_t flags)
{
    const char *name = call->call->function->name;
    if ((flags & FUNCTION_NEEDS_UTF8 && !encoding_among(b, "UTF8")) ||
        (flags & FUNCTION_COUNTS_CHARACTERS && encoding_among(b, "SQL_ASCII")))
        walsift_bind_fail(b, "0A000", call->offset,
                          "%s is not supported on text in a database whose encoding is %s", name,
                          database_encoding(b));
    if (flags & FUNCTION_CLASSIFIES_BY_DEFAULT)
        call->call->collation = walsift_bind_default_characters(b, false, call->offset);
    collation_choice *choice;
    uint8_t strength;
    merge_operands(b, call, &choice, &strength);
    bool orders = flags & FUNCTION_ORDERS_TEXT;
    uint32_t needs_locale = FUNCTION_ORDERS_TEXT | FUNCTION_FOLDS_TEXT | FUNCTION_CLASSIFIES_TEXT;
    if (!(flags & (needs_locale | FUNCTION_MATCHES_TEXT)) || !has_text(call, orders))
        return;
    if (strength == STRENGTH_CONFLICT)
        walsift_bind_fail(b, "42P22", call->offset,
                          "could not determine which collation to use for %s; add COLLATE", name);
    if (!choice)
        choice = collation_by_oid(b, WALSIFT_DEFAULT_COLLATION_OID);
    /* Under a nondeterministic collation even equality goes by the order. */
    bool compares_text = call_is(call->call, INTRINSIC_COMPARE) && !call->operands[0]->type.sql->element &&
                         call->operands[0]->type.sql->collatable;
    if (choice && choice->facts.nondeterministic && compares_text)
        flags |= FUNCTION_ORDERS_TEXT;
    else if (choice && choice->facts.nondeterministic)
        walsift_bind_fail(b, "0A000", call->offset,
                          "%s is not supported under the nondeterministic collation \"%s\"; add COLLATE "
                          "\"C\" if that will do",
                          name, choice->facts.name);
    if (!choice || !(flags & needs_locale))
        return;
    const collation *opened =
        open_collation(b, choice, flags & FUNCTION_ORDERS_TEXT ? USE_ORDER : USE_CHARACTERS);
    if (flags & (FUNCTION_ORDERS_TEXT | FUNCTION_FOLDS_TEXT))
        refuse_if_lacking(b, choice, opened, call->offset);
    call->call->collation = opened;
}
