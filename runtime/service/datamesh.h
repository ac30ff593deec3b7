/* What datamesh offers to the other modules of the main process: the files behind tables. */
#pragma once

#include "runtime/loop/call.h"

/* The content of a table that does not exist yet. Even a crash leaves none of it behind. */
struct draft;

struct publication {
    const char *source;    /* how messages refer to the content */
    const char *job;       /* that made it, or NULL */
    const char *job_stamp; /* of that job, which may always replace a table that it made */
    bool replace;          /* an existing table takes the content and keeps its grants */
};

struct datamesh_service {
    /* `*out_fd` is the caller's, to write the content to. */
    int (*draft_open)(struct datamesh_service *datamesh, const char *table, struct draft **out,
                      int *out_fd, struct error *err);
    /* Takes the draft, checks it as CSV and makes it durable. The reply is the table's body. */
    void (*draft_publish)(struct draft *draft, const struct publication *publication,
                          struct reply *reply);
    void (*draft_discard)(struct draft *draft);

    /* As draft_publish, with a copy of the whole of a regular file. Takes `fd`. */
    void (*adopt)(struct datamesh_service *datamesh, const char *table, int fd,
                  const struct publication *publication, struct reply *reply);

    /* Removes a table and its grants. Whoever has its file open keeps reading it. */
    void (*remove)(struct datamesh_service *datamesh, const char *table, struct reply *reply);
};
