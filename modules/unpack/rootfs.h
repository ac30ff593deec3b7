/* Flattens layers into one folder. */
#pragma once

#include "modules/unpack/tar.h"

/* What an entry is taken to cost the disk, besides its content. */
#define ROOTFS_ENTRY_BYTES 4096

struct rootfs;

/* Borrows a folder to work in, and a quota for what is written there. */
int rootfs_new(int folder_fd, struct quota *quota, struct rootfs **out, struct error *err);
/* After a failure, what was written stays for the caller to remove. Accepts NULL. */
void rootfs_free(struct rootfs *rootfs);
DEFINE_RELEASE(rootfs)

/* Lowest first. An error names the entry. */
int rootfs_add_layer(struct rootfs *rootfs, struct tar *layer, struct error *err);
/* Makes the result, under this name in the folder, and leaves nothing else there. */
int rootfs_finish(struct rootfs *rootfs, const char *name, int64_t *out_bytes, struct error *err);
