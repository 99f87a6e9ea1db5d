/* A doubly linked list whose links live in its items. It wraps utlist, so that its macros expand once. */
#ifndef WALSIFT_BASE_LIST_H
#define WALSIFT_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* A list is a pointer to its first link. Both start as zero. */
typedef struct list_link {
    struct list_link *next;
    struct list_link *prev; /* The first link's is the last link. NULL while the item is in no list. */
} list_link;

#define OWNER_OF(pointer, type, field) ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

/* Declares `item`, and visits each one. The item may leave the list meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name cannot stand in parentheses.
#define LIST_FOREACH(type, item, list, field)                                                                \
    for (type *item = list_item(list, offsetof(type, field)), *item##_next;                                  \
         item && (item##_next = list_item(item->field.next, offsetof(type, field)), true);                   \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void *list_item(list_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

void walsift_list_append(list_link **list, list_link *link);
void walsift_list_prepend(list_link **list, list_link *link);

/* Does nothing for an item that is in no list. */
void walsift_list_remove(list_link **list, list_link *link);

#endif
