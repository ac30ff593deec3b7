/* The BSD lists of <sys/queue.h>, and the loop that glibc's copy lacks. */
#pragma once

#include <sys/queue.h>

/* Declares `item`. The body may remove that item, and no other. */
#define LIST_FOREACH_REMOVABLE(item, head, field)                            \
    for (__typeof__(LIST_FIRST(head))(item) = LIST_FIRST(head), item##_next; \
         (item) && (item##_next = LIST_NEXT(item, field), 1); (item) = item##_next)
