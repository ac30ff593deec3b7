/* What an archive's OCI index, or else Docker's manifest.json, says that it holds. */
#pragma once

#include "modules/unpack/spool.h"

#define LISTING_MAX_ITEMS 1024 /* counting every descriptor of every index */
#define LISTING_MAX_NESTING 4

/*
 * An array, in the archive's order. An item has `origin`, a number for the top-level entry that led
 * to it, and perhaps `name`, or only a `tag`. If an index says that it is for another machine, it
 * then has just that `platform`. Else it has `config` and `layers`, which are names of members, and
 * `manifests`, the digests of the manifest and indexes that led to it. All of those are checked.
 */
int listing_read(const struct spool *spool, json_t **out, struct error *err);
