#include "base/list.h"

#include <utlist.h>

void walsift_list_append(list_link **list, list_link *link)
{
    DL_APPEND(*list, link);
}

void walsift_list_prepend(list_link **list, list_link *link)
{
    DL_PREPEND(*list, link);
}

void walsift_list_remove(list_link **list, list_link *link)
{
    if (!link->prev)
        return;
    DL_DELETE(*list, link);
    *link = (list_link){ 0 };
}
