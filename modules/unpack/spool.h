/* The members of an image archive, which come in any order, kept in a file that has no name. */
#pragma once

#include "modules/unpack/tar.h"
#include "runtime/base/json.h"

#define SPOOL_MAX_MEMBERS 20000
#define SPOOL_MAX_JSON_BYTES (8 * 1024 * 1024)

struct member {
    int64_t offset, size;
    struct digest digest;
    char *link; /* for a link: the member that it names */
};

struct spool;

/* Reads every member, and checks each OCI blob against its name. */
int spool_fill(struct tar *archive, int folder_fd, int64_t max_bytes, struct spool **out,
               struct error *err);
void spool_free(struct spool *spool);
DEFINE_RELEASE(spool)

/* Follows links. Fails with ERROR_NOT_FOUND. */
int spool_find(const struct spool *spool, const char *name, const struct member **out,
               struct error *err);
int spool_read_json(const struct spool *spool, const struct member *member, json_t **out,
                    struct error *err);
/* Sets a source's `fd` and `size`, which are good until the spool is next read. */
int spool_seek(const struct spool *spool, const struct member *member, struct tar_source *source,
               struct error *err);
