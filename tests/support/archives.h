/* Tar archives made in memory, and folders read back as text. */
#pragma once

#include "runtime/base/buf.h"

enum packing {
    PACK_PLAIN,
    PACK_GZIP,
    PACK_ZSTD
};

void tar_add_file(struct buf *tar, const char *path, const void *bytes, size_t length);
/*
 * Entries with spaces between them: FOLDER/, FILE=CONTENT, EMPTY_FILE, SYMLINK>TARGET,
 * HARD_LINK&TARGET, DEVICE! or SPARSE_FILE*SIZE. Any may start with an octal mode and a colon.
 */
void tar_add_script(struct buf *tar, const char *script);
void tar_end(struct buf *tar);
/* A whole archive of one script. */
struct buf tar_of(const char *script);

void pack(struct buf *bytes, enum packing packing);
/* A file in memory, at its start. */
int fd_of(const struct buf *bytes);

/* In the words of a script, in order of name. A hard link is a file like any other. */
char *script_of(const char *folder);
