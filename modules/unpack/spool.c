#include "modules/unpack/spool.h"

#include <fcntl.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/map.h"
#include "runtime/base/text.h"

#define SPOOL_FILE "spool"
#define BLOBS "blobs/sha256/"
#define NAME_MAX_BYTES 1024
#define MAX_LINKS 8

struct spool {
    int fd;
    struct quota quota; /* what it has used is the file's size */
    struct map members;
};

/* Without "." and "..", which here are only text: no member's name is ever a path on the disk. */
static char *tidied(const char *name)
{
    AUTO(memory_release) char *copy = xstrdup(name);
    char *result = xcalloc(strlen(name) + 1, 1), *end = result;

    for (char *rest = copy, *word; (word = strsep(&rest, "/"));) {
        if (text_equal(word, "..")) {
            char *slash = strrchr(result, '/');

            end = slash ? slash : result;
            *end = '\0';
        } else if (*word && !text_equal(word, ".")) {
            end = stpcpy(stpcpy(end, *result ? "/" : ""), word);
        }
    }
    return result;
}

static char *link_of(const struct entry *entry)
{
    AUTO(memory_release) char *beside = xasprintf("%s/../%s", entry->path, entry->target);

    return tidied(entry->type == ENTRY_SYMLINK && *entry->target != '/' ? beside : entry->target);
}

static int store(struct spool *spool, struct tar *archive, const struct entry *entry,
                 struct member *member, struct error *err)
{
    AUTO(digest_release) EVP_MD_CTX *digest = digest_begin();
    struct tar_block block;
    int more;

    member->offset = spool->quota.used_bytes;
    if (quota_charge(&spool->quota, entry->size, err) < 0)
        return -1;
    while ((more = tar_read(archive, &block, err)) > 0 && block.offset == member->size) {
        if (fd_write_all(spool->fd, block.bytes, block.length) < 0)
            return error_errno(err, "write to the node's disk");
        digest_add(digest, block.bytes, block.length);
        member->size += (int64_t)block.length;
    }
    if (more < 0)
        return -1;
    if (member->size != entry->size)
        return error_set(err, ERROR_INVALID, "is a sparse file, which only a layer may hold");
    member->digest = digest_end(digest);
    return 0;
}

static int add_member(struct spool *spool, struct tar *archive, const struct entry *entry,
                      struct error *err)
{
    AUTO(memory_release) char *name = tidied(entry->path);

    if (strlen(entry->path) > NAME_MAX_BYTES || strlen(entry->target) > NAME_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "has a name longer than %d bytes", NAME_MAX_BYTES);
    if (map_get(&spool->members, name))
        return error_set(err, ERROR_INVALID, "is in the archive twice");

    struct member *member = NEW(struct member);
    map_put(&spool->members, name, member);
    if (entry->type != ENTRY_FILE) {
        member->link = link_of(entry);
        return 0;
    }
    if (store(spool, archive, entry, member, err) < 0)
        return -1;
    if (text_starts_with(name, BLOBS) &&
        !text_equal(name + strlen(BLOBS), strchr(member->digest.text, ':') + 1))
        return error_set(err, ERROR_INVALID, "is damaged: its digest is %s", member->digest.text);
    return 0;
}

int spool_fill(struct tar *archive, int folder_fd, int64_t max_bytes, struct spool **out,
               struct error *err)
{
    AUTO(spool_release) struct spool *spool = NEW(struct spool);
    struct entry entry;
    int more;

    spool->quota = (struct quota){ "the archive holds", max_bytes, .disk_fd = folder_fd };
    spool->fd = openat(folder_fd, SPOOL_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (spool->fd < 0 || unlinkat(folder_fd, SPOOL_FILE, 0) < 0)
        return error_errno(err, "create a temporary file");
    for (int count = 1; (more = tar_next(archive, &entry, err)) > 0; count++) {
        if (count > SPOOL_MAX_MEMBERS)
            return error_set(err, ERROR_LIMIT,
                             "the archive has more than %d members; was it made by `docker export` "
                             "and not `docker save`?",
                             SPOOL_MAX_MEMBERS);
        if (entry.type != ENTRY_FOLDER && entry.type != ENTRY_SPECIAL &&
            add_member(spool, archive, &entry, err) < 0)
            return error_prefix(err, "%.200s", entry.path);
    }
    if (more < 0)
        return -1;
    *out = MOVE(spool);
    return 0;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    MAP_FOREACH(entry, &spool->members) {
        free(((struct member *)entry->value)->link);
        free(entry->value);
    }
    map_release(&spool->members);
    fd_release(&spool->fd);
    free(spool);
}

int spool_find(const struct spool *spool, const char *name, const struct member **out,
               struct error *err)
{
    AUTO(memory_release) char *tidy = tidied(name ? name : "");
    const struct member *member = map_get(&spool->members, tidy);

    for (int links = 0; member && member->link && links < MAX_LINKS; links++)
        member = map_get(&spool->members, member->link);
    if (!member || member->link)
        return error_set(err, ERROR_NOT_FOUND, "the archive lacks \"%.200s\"", tidy);
    *out = member;
    return 0;
}

int spool_seek(const struct spool *spool, const struct member *member, struct tar_source *source,
               struct error *err)
{
    if (lseek(spool->fd, member->offset, SEEK_SET) < 0)
        return error_errno(err, "read a temporary file");
    source->fd = spool->fd;
    source->size = member->size;
    return 0;
}

int spool_read_json(const struct spool *spool, const struct member *member, json_t **out,
                    struct error *err)
{
    if (member->size > SPOOL_MAX_JSON_BYTES)
        return error_set(err, ERROR_LIMIT, "is larger than %d MiB", SPOOL_MAX_JSON_BYTES >> 20);

    AUTO(memory_release) char *text = xmalloc((size_t)member->size + 1);
    if (pread(spool->fd, text, (size_t)member->size, member->offset) != member->size)
        return error_errno(err, "read a temporary file");
    return json_parse(text, (size_t)member->size, out, err);
}
