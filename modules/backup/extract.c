#include "modules/backup/extract.h"

#include <fcntl.h>
#include <string.h>

#include "modules/backup/format.h"
#include "modules/backup/tar_writer.h"
#include "modules/unpack/tar.h"
#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"

#define MANIFEST_MAX_BYTES 65536
#define SUM_LINE_MAX_BYTES 256
/* Whatever the archive says, a file is private: the owner's group may be a cliGroup. */
#define MODE_ALLOWED 0600

struct extraction {
    const struct restore_spec *spec;
    struct tar *tar;
    struct entry entry;
    int folder_fd;
    struct quota stream;
    int64_t least_bytes; /* that an archive of the entries so far has */
    json_t *sums;
};

static void extraction_release(struct extraction *self)
{
    tar_free(self->tar);
    fd_release(&self->folder_fd);
    json_decref(self->sums);
}

static int next_entry(struct extraction *self, struct error *err)
{
    int result = tar_next(self->tar, &self->entry, err);

    if (result == 0)
        return error_set(err, ERROR_FAILED, "it is cut short");
    if (result < 0)
        return -1;
    if (self->entry.type != ENTRY_FILE)
        return error_set(err, ERROR_FAILED, "\"%.200s\" is not a regular file", self->entry.path);
    return 0;
}

/* Reads the entry into `text`, or else into `fd`, and notes its digest. */
static int read_entry(struct extraction *self, struct buf *text, int fd, struct error *err)
{
    AUTO(digest_release) EVP_MD_CTX *state = digest_begin();
    AUTO(memory_release) char *path = xstrdup(self->entry.path);
    struct tar_block block;
    int64_t done = 0;
    int result;

    while ((result = tar_read(self->tar, &block, err)) > 0 && block.offset == done) {
        if (self->spec->is_interrupted())
            return error_set(err, ERROR_FAILED, "interrupted");
        if (text)
            buf_append(text, block.bytes, block.length);
        else if (fd_write_all(fd, block.bytes, block.length) < 0)
            return error_errno(err, "write %s", path);
        digest_add(state, block.bytes, block.length);
        done += (int64_t)block.length;
    }
    if (result < 0)
        return error_prefix(err, "%s", path);
    if (done != self->entry.size)
        return error_set(err, ERROR_FAILED, "%s has holes", path);
    self->least_bytes += tar_entry_bytes(done);
    json_set_text(self->sums, path, strchr(digest_end(state).text, ':') + 1);
    return 0;
}

static int read_manifest(struct extraction *self, json_t **out, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };
    AUTO(json_release) json_t *manifest = NULL;
    int found = tar_next(self->tar, &self->entry, err);

    if (found < 0)
        return -1;
    if (!found || !text_equal(self->entry.path, BACKUP_MANIFEST) ||
        self->entry.size > MANIFEST_MAX_BYTES)
        return error_set(err, ERROR_FAILED, "it is no backup: those begin with " BACKUP_MANIFEST);
    if (read_entry(self, &text, -1, err) < 0)
        return -1;
    if (json_parse(buf_data(&text), text.length, &manifest, err) < 0 ||
        json_get_int(manifest, "format") < 1)
        return error_set(err, ERROR_FAILED, BACKUP_MANIFEST " is damaged");
    if (json_get_int(manifest, "format") > BACKUP_FORMAT ||
        json_get_int(manifest, "store_format") > DATABASE_FORMAT)
        return error_set(err, ERROR_FAILED,
                         "a newer release wrote it; restore it with sotto %.40s or later",
                         json_get_text_or(manifest, "version", "of that release"));
    *out = MOVE(manifest);
    return 0;
}

static int extract_file(struct extraction *self, struct error *err)
{
    AUTO(memory_release) char *path = xstrdup(self->entry.path);

    if (!backup_path_is_valid(path))
        return error_set(err, ERROR_FAILED, "\"%.200s\" has no place in a backup", path);
    if (json_object_size(self->sums) >= BACKUP_MAX_FILES)
        return error_set(err, ERROR_LIMIT, "it has more than %d files", BACKUP_MAX_FILES);

    AUTO(fd_release)
    int fd = openat(self->folder_fd, path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                    (self->entry.mode & MODE_ALLOWED) | 0400);
    if (fd < 0)
        return error_errno(err, "create %s", path);
    return read_entry(self, NULL, fd, err);
}

/* The list must name the files that came, in their order, and no others. */
static int check_sums(struct extraction *self, struct error *err)
{
    AUTO(buf_release) struct buf list = { 0 };
    const char *path;
    json_t *sum;

    if (self->entry.size > (int64_t)(json_object_size(self->sums) + 1) * SUM_LINE_MAX_BYTES)
        return error_set(err, ERROR_FAILED, "it lacks files that " BACKUP_SUMS " lists");
    if (read_entry(self, &list, -1, err) < 0)
        return -1;
    json_object_del(self->sums, BACKUP_SUMS);
    json_object_foreach(self->sums, path, sum) {
        AUTO(memory_release) char *line = xasprintf("%s  %s\n", json_string_value(sum), path);

        if (list.length < strlen(line) || memcmp(buf_data(&list), line, strlen(line)) != 0)
            return error_set(err, ERROR_FAILED,
                             "it is damaged: %s is not what " BACKUP_SUMS " lists in its place",
                             path);
        buf_consume(&list, strlen(line));
    }
    if (list.length > 0)
        return error_set(err, ERROR_FAILED, "it lacks files that " BACKUP_SUMS " lists");
    return 0;
}

static int check_end(struct extraction *self, struct error *err)
{
    int more = tar_next(self->tar, &self->entry, err);

    if (more > 0)
        return error_set(err, ERROR_FAILED, "it goes on after " BACKUP_SUMS);
    if (more < 0 || tar_drain(self->tar, err) < 0)
        return -1;
    if (self->stream.used_bytes < self->least_bytes + TAR_END_BYTES)
        return error_set(err, ERROR_FAILED, "it is cut short");
    return 0;
}

static int make_folders(const char *top, struct error *err)
{
    static const char *const folders[] = { "etc", BACKUP_CERTS, "var/store", BACKUP_TABLES };

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO(memory_release) char *path = xasprintf("%s/%s", top, folders[i]);

        if (fs_make_folders(path, 0750, err) < 0)
            return -1;
    }
    return 0;
}

int backup_extract(const struct restore_spec *spec, const char *folder, json_t **out_manifest,
                   json_t **out_sums, struct error *err)
{
    AUTO(json_release) json_t *manifest = NULL;
    AUTO(extraction_release)
    struct extraction self = { .spec = spec,
                               .folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                               .stream = { "it has", INT64_MAX, .disk_fd = -1 },
                               .sums = json_object() };

    if (self.folder_fd < 0)
        return error_errno(err, "open %s", folder);
    if (tar_open(&(struct tar_source){ spec->fd, INT64_MAX, &self.stream }, &self.tar, err) < 0 ||
        read_manifest(&self, &manifest, err) < 0 || make_folders(folder, err) < 0)
        return -1;
    for (;;) {
        if (next_entry(&self, err) < 0)
            return -1;
        if (text_equal(self.entry.path, BACKUP_SUMS))
            break;
        if (extract_file(&self, err) < 0)
            return -1;
    }
    if (check_sums(&self, err) < 0 || check_end(&self, err) < 0)
        return -1;
    if (syncfs(self.folder_fd) < 0)
        return error_errno(err, "write to %s", folder);
    *out_manifest = MOVE(manifest);
    *out_sums = MOVE(self.sums);
    return 0;
}
