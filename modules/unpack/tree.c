#include "modules/unpack/tree.h"

#include <assert.h>
#include <limits.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARK ".wh..wh..opq"
#define IMPLIED_FOLDER_MODE 0755

enum purpose {
    TO_ADD,  /* makes the missing folders */
    TO_FIND, /* gives NULL if there is no such folder */
    TO_HIDE  /* the same, and also where this layer has put a link in a folder's place */
};

struct walk {
    struct tree *tree;
    enum purpose purpose;
    int links;
};

/* A path, split into its last name and what leads to it. The root's name is empty. */
struct place {
    char folder[PATH_MAX];
    char name[NAME_MAX + 1];
    bool in_whiteout;
};

/* NOLINTBEGIN(misc-no-recursion): TREE_MAX_DEPTH and TREE_MAX_LINKS bound it. */

static void empty_out(struct tree_node *node)
{
    MAP_FOREACH(child, &node->children) {
        empty_out(child->value);
        free(child->value);
    }
    map_release(&node->children);
    memory_release(&node->target);
}

static void hide_children(struct tree_node *folder, int layer);

/* A whiteout hides only what lower layers made, wherever it stands in its own. */
static void hide(struct tree_node *folder, const char *name, int layer)
{
    struct tree_node *node = map_get(&folder->children, name);

    if (node && node->layer == layer) {
        hide_children(node, layer);
    } else if (node) {
        map_remove(&folder->children, name);
        empty_out(node);
        free(node);
    }
}

static void hide_children(struct tree_node *folder, int layer)
{
    if (folder->opaque == layer)
        return;
    folder->opaque = layer;
    MAP_FOREACH(child, &folder->children)
        hide(folder, child->key, layer);
}

static int count_text(struct tree *tree, const char *text, struct error *err)
{
    tree->text_bytes += (int64_t)strlen(text);
    if (tree->text_bytes > TREE_MAX_TEXT_BYTES)
        return error_set(err, ERROR_LIMIT, "the image has more than %d MiB of names",
                         TREE_MAX_TEXT_BYTES >> 20);
    return 0;
}

static int too_many_entries(struct error *err)
{
    return error_set(err, ERROR_LIMIT, "the image has more than %d entries", TREE_MAX_ENTRIES);
}

static int add_folder(struct tree *tree, struct tree_node *parent, const char *name,
                      struct tree_node **out, struct error *err)
{
    if (parent->depth == TREE_MAX_DEPTH)
        return error_set(err, ERROR_LIMIT, "is more than %d folders deep", TREE_MAX_DEPTH);
    if (++tree->node_count > TREE_MAX_ENTRIES)
        return too_many_entries(err);
    if (count_text(tree, name, err) < 0)
        return -1;
    *out = NEW(struct tree_node);
    **out = (struct tree_node){ .type = ENTRY_FOLDER,
                                .mode = IMPLIED_FOLDER_MODE,
                                .parent = parent,
                                .depth = parent->depth + 1 };
    map_put(&parent->children, name, *out);
    return 0;
}

/* Takes the next name from a path, past any "/" and ".". Returns 0 at the end. */
static int take_name(const char **path, char name[NAME_MAX + 1], struct error *err)
{
    size_t length;

    do {
        *path += strspn(*path, "/");
        length = strcspn(*path, "/");
        *path += length;
    } while (length == 1 && (*path)[-1] == '.');
    if (length > NAME_MAX)
        return error_set(err, ERROR_LIMIT, "has a name longer than %d bytes", NAME_MAX);
    text_copy(name, length + 1, *path - length);
    return length > 0;
}

static int walk_path(struct walk *walk, const char *path, struct tree_node **at, struct error *err);

/* No folder is made for a link: one that leads nowhere in the image was meant for the host. */
static int walk_link(struct walk *walk, const char *target, struct tree_node **at,
                     struct error *err)
{
    enum purpose purpose = walk->purpose;

    if (++walk->links > TREE_MAX_LINKS)
        return error_set(err, ERROR_INVALID, "leads through more than %d symbolic links",
                         TREE_MAX_LINKS);
    if (*target == '/')
        *at = &walk->tree->root;
    walk->purpose = purpose == TO_ADD ? TO_FIND : purpose;
    if (walk_path(walk, target, at, err) < 0)
        return -1;
    walk->purpose = purpose;
    if (purpose == TO_ADD && !*at)
        return error_set(
            err, ERROR_INVALID,
            "leads through a symbolic link to \"%.200s\", which is no folder in the image", target);
    return 0;
}

static int walk_name(struct walk *walk, const char *name, struct tree_node **at, struct error *err)
{
    struct tree_node *node = map_get(&(*at)->children, name);

    if (text_equal(name, "..")) {
        *at = (*at)->parent;
        return *at ? 0 : error_set(err, ERROR_INVALID, "escapes the root through a symbolic link");
    }
    if (node && node->type == ENTRY_SYMLINK &&
        (walk->purpose != TO_HIDE || node->layer < walk->tree->layer))
        return walk_link(walk, node->target, at, err);
    if (walk->purpose == TO_ADD && !node)
        return add_folder(walk->tree, *at, name, at, err);
    *at = node && node->type == ENTRY_FOLDER ? node : NULL;
    if (walk->purpose == TO_ADD && !*at)
        return error_set(err, ERROR_INVALID, "leads through \"%s\", which is not a folder", name);
    return 0;
}

static int walk_path(struct walk *walk, const char *path, struct tree_node **at, struct error *err)
{
    char name[NAME_MAX + 1];
    int found = 0;

    while (*at && (found = take_name(&path, name, err)) > 0)
        if (walk_name(walk, name, at, err) < 0)
            return -1;
    return found < 0 ? -1 : 0;
}

/* NOLINTEND(misc-no-recursion) */

static int find_folder(struct tree *tree, const struct place *place, enum purpose purpose,
                       struct tree_node **out, struct error *err)
{
    *out = &tree->root;
    return walk_path(&(struct walk){ tree, purpose }, place->folder, out, err);
}

static int place_parse(const char *path, struct place *out, struct error *err)
{
    char name[NAME_MAX + 1];
    int found;

    if (strlen(path) >= PATH_MAX)
        return error_set(err, ERROR_LIMIT, "is longer than %d bytes", PATH_MAX - 1);
    *out->folder = '\0';
    memset(out->name, 0, sizeof out->name);
    out->in_whiteout = false;
    for (char *end = out->folder; (found = take_name(&path, name, err)) > 0;) {
        if (text_equal(name, ".."))
            return error_set(err, ERROR_INVALID, "has \"..\", by which it could escape the root");
        if (*out->name)
            end = stpcpy(stpcpy(end, out->name), "/");
        out->in_whiteout |= text_starts_with(out->name, WHITEOUT_PREFIX);
        text_copy(out->name, sizeof out->name, name);
    }
    return found;
}

static int apply_whiteout(struct tree *tree, const struct place *place, struct error *err)
{
    const char *hidden = place->name + strlen(WHITEOUT_PREFIX);
    struct tree_node *folder;

    if (!*hidden || text_equal(hidden, ".") || text_equal(hidden, ".."))
        return error_set(err, ERROR_INVALID, "is a whiteout of nothing in its folder");
    if (find_folder(tree, place, TO_HIDE, &folder, err) < 0)
        return -1;
    if (folder && text_equal(place->name, OPAQUE_MARK))
        hide_children(folder, tree->layer);
    else if (folder)
        hide(folder, hidden, tree->layer);
    return 0;
}

static int find_linked(struct tree *tree, const char *path, const struct tree_node **out,
                       struct error *err)
{
    struct place place;
    struct tree_node *folder;

    if (place_parse(path, &place, err) < 0 || find_folder(tree, &place, TO_FIND, &folder, err) < 0)
        return -1;
    *out = folder ? map_get(&folder->children, place.name) : NULL;
    if (!*out || (*out)->type == ENTRY_FOLDER)
        return error_set(err, ERROR_INVALID, "is no file in the image");
    return 0;
}

/* `like` may be, or lie below, the node that this replaces. */
static int put(struct tree *tree, const struct place *place, struct tree_node like,
               struct error *err)
{
    AUTO(memory_release) char *target = like.target ? xstrdup(like.target) : NULL;
    struct tree_node *folder;

    if (!*place->name && like.type != ENTRY_FOLDER)
        return error_set(err, ERROR_INVALID, "would replace the root");
    if (target && (!*target || strlen(target) >= PATH_MAX))
        return error_set(err, ERROR_INVALID, "must have a target of 1 to %d bytes", PATH_MAX - 1);
    if ((target && count_text(tree, target, err) < 0) ||
        find_folder(tree, place, TO_ADD, &folder, err) < 0)
        return -1;
    assert(folder);

    struct tree_node *node = *place->name ? map_get(&folder->children, place->name) : folder;
    if (!node && add_folder(tree, folder, place->name, &node, err) < 0)
        return -1;
    if (node->type != ENTRY_FOLDER || like.type != ENTRY_FOLDER)
        empty_out(node);
    node->type = like.type;
    node->mode = like.mode;
    node->modified = like.modified;
    node->content = like.content;
    node->target = MOVE(target);
    for (; node; node = node->parent)
        node->layer = tree->layer;
    return 0;
}

int tree_apply(struct tree *tree, const struct entry *entry, int64_t content, struct error *err)
{
    struct tree_node own = { .type = entry->type,
                             .mode = entry->mode,
                             .modified = entry->modified,
                             .content = content,
                             .target =
                                 entry->type == ENTRY_SYMLINK ? (char *)entry->target : NULL };
    const struct tree_node *like = &own;
    struct place place;

    if (++tree->entry_count > TREE_MAX_ENTRIES)
        return too_many_entries(err);
    if (place_parse(entry->path, &place, err) < 0)
        return -1;
    if (place.in_whiteout) /* AUFS kept its own books in such folders */
        return 0;
    if (text_starts_with(place.name, WHITEOUT_PREFIX))
        return apply_whiteout(tree, &place, err);
    if (entry->type == ENTRY_HARD_LINK && find_linked(tree, entry->target, &like, err) < 0)
        return error_prefix(err, "hard link to \"%.200s\"", entry->target);
    return put(tree, &place, *like, err) < 0 ? -1 : entry->type == ENTRY_FILE;
}

void tree_init(struct tree *tree)
{
    *tree = (struct tree){ .root = { .type = ENTRY_FOLDER, .mode = IMPLIED_FOLDER_MODE } };
}

void tree_release(struct tree *tree)
{
    empty_out(&tree->root);
}

void tree_begin_layer(struct tree *tree)
{
    tree->layer++;
}
