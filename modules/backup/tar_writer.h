/* Writes a ustar archive of regular files to a descriptor, from front to back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "modules/unpack/digest.h"
#include "runtime/base/buf.h"
#include "runtime/base/error.h"

/* Of a path's last part, and of all that comes before it. */
#define TAR_NAME_MAX_BYTES 100
#define TAR_BLOCK_BYTES 512
#define TAR_END_BYTES (2 * TAR_BLOCK_BYTES)

struct tar_writer {
    int fd;
    const char *name;             /* for messages */
    int64_t now_ms;               /* every entry's time */
    bool (*is_interrupted)(void); /* may be NULL */
    int64_t bytes;                /* written so far */
};

/* What a file of this size takes in an archive. */
int64_t tar_entry_bytes(int64_t size);

int tar_write_bytes(struct tar_writer *writer, const char *path, const struct buf *bytes,
                    struct error *err);
/* Copies all of a regular file that does not change, with its mode, and gives its digest. */
int tar_write_file(struct tar_writer *writer, const char *path, int fd, struct digest *out,
                   struct error *err);
int tar_write_end(struct tar_writer *writer, struct error *err);
