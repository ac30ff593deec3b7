/* What datamesh offers to the other modules of the main process: the files behind tables. */
#pragma once

#include "runtime/loop/call.h"

/* The content of a table that does not exist yet. Even a crash leaves none of it behind. */
struct draft;

struct publication {
    const char *source; /* how messages refer to the content */
    const char *job;    /* that made it, or NULL */
    bool replace;       /* an existing table takes the content and keeps its grants */
};

struct datamesh_service {
    /* `*out_fd` is the caller's, to write the content to. */
    int (*draft_open)(struct datamesh_service *datamesh, const char *table, struct draft **out,
                      int *out_fd, struct error *err);
    /* Takes the draft, checks it as CSV and makes it durable. The reply is the table's body. */
    void (*draft_publish)(struct draft *draft, const struct publication *publication,
                          struct reply *reply);
    void (*draft_discard)(struct draft *draft);

    /* Removes a table and its grants. Whoever has its file open keeps reading it. */
    void (*remove)(struct datamesh_service *datamesh, const char *table, struct reply *reply);
};
