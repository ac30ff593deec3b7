/* The images for this machine that an archive holds, by its OCI index or Docker's manifest. */
#pragma once

#include "modules/unpack/spool.h"
#include "modules/unpack/unpack.h"

#define CATALOG_MAX_LAYERS 256

struct catalog_image {
    json_t *summary; /* as unpack_archive gives it, but for `bytes` */
    size_t layer_count;
    struct {
        const struct member *member;
        struct digest diff_id; /* what the configuration says of it, once decompressed */
    } layers[CATALOG_MAX_LAYERS];
};

/* A zeroed struct is empty. */
struct catalog {
    struct catalog_image *images[UNPACKER_MAX_IMAGES];
    size_t count;
};

/*
 * Checks every digest but the diff_ids. `name` is NULL, or takes the place of the names of the
 * archive's one image. Release the catalog even after a failure.
 */
int catalog_read(const struct spool *spool, const char *name, struct catalog *catalog,
                 struct error *err);
void catalog_release(struct catalog *catalog);
