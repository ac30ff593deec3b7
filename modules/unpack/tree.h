/*
 * An image's files while its layers are stacked. The tree is only in memory, so no path from an
 * archive is ever given to the kernel to resolve: it is written out one name at a time.
 */
#pragma once

#include "modules/unpack/tar.h"
#include "runtime/base/map.h"

/* For one image, counting what its later layers delete. */
#define TREE_MAX_ENTRIES 2000000
#define TREE_MAX_TEXT_BYTES (256 * 1024 * 1024) /* of names and links' targets */
#define TREE_MAX_DEPTH 128
#define TREE_MAX_LINKS 40 /* followed in one path */

struct tree_node {
    enum entry_type type; /* never a hard link, which is a second node with the same `content` */
    mode_t mode;
    struct timespec modified;
    int64_t content; /* of a file: the caller's number for it */
    char *target;    /* of a symbolic link */
    struct map children;

    struct tree_node *parent;
    int depth;
    int layer;  /* the last that added this, or anything below it */
    int opaque; /* the last layer that hid what lower ones had put below it */
};

struct tree {
    struct tree_node root;
    int layer;
    int64_t entry_count, node_count, text_bytes;
};

void tree_init(struct tree *tree);
void tree_release(struct tree *tree);

/* Call it before each layer's entries. */
void tree_begin_layer(struct tree *tree);
/*
 * Applies an entry or a whiteout. Its path may lead through symbolic links that stay in the tree,
 * and any absolute path starts at the root. Returns 1 if the entry is now a file with this
 * `content`, else 0.
 */
int tree_apply(struct tree *tree, const struct entry *entry, int64_t content, struct error *err);
