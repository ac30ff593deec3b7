#include "tests/support/archives.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tar.h>
#include <zlib.h>
#include <zstd.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/text.h"
#include "tests/support/test.h"

#define BLOCK_BYTES 512

struct header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[8], rest[247];
};

static void add_entry(struct buf *tar, char type, const char *path, unsigned mode,
                      const void *bytes, size_t length)
{
    static const char padding[BLOCK_BYTES];
    struct header header = { .type = type, .modified = "07346545000", .target = "-" };
    unsigned sum = 0;

    text_copy(header.name, sizeof header.name, path);
    snprintf(header.mode, sizeof header.mode, "%o", mode & 07777);
    snprintf(header.size, sizeof header.size, "%o", (unsigned)length);
    memcpy(header.magic, "ustar\00000", sizeof header.magic);
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum & 0777777);
    buf_append(tar, &header, sizeof header);
    buf_append(tar, bytes, length);
    buf_append(tar, padding, -length % BLOCK_BYTES);
}

void tar_add_file(struct buf *tar, const char *path, const void *bytes, size_t length)
{
    add_entry(tar, REGTYPE, path, 0644, bytes, length);
}

static void add_pax_record(struct buf *records, const char *key, const char *value)
{
    buf_printf(records, "%05zu %s=%s\n", strlen("00000 =\n") + strlen(key) + strlen(value), key,
               value);
}

static void add_word(struct buf *tar, char *word)
{
    AUTO(buf_release) struct buf records = { 0 };
    char *colon = strchr(word, ':'), *path = colon ? colon + 1 : word;
    char *rest = path + strcspn(path, "=>&!*"), sign = *rest;
    bool is_folder = !sign && rest[-1] == '/';
    unsigned mode = colon ? (unsigned)strtoul(word, NULL, 8) : is_folder ? 0755 : 0644;
    int type = sign == '>' ? SYMTYPE : sign == '&' ? LNKTYPE : sign == '!' ? CHRTYPE : REGTYPE;

    if (sign)
        *rest++ = '\0';
    add_pax_record(&records, "path", path);
    if (sign == '>' || sign == '&')
        add_pax_record(&records, "linkpath", rest);
    if (sign == '*') {
        add_pax_record(&records, "GNU.sparse.size", rest);
        add_pax_record(&records, "GNU.sparse.map", "0,1");
    }
    add_entry(tar, 'x', "records", 0644, buf_data(&records), records.length);
    add_entry(tar, (char)(is_folder ? DIRTYPE : type), path, mode, rest,
              sign == '=' ? strlen(rest) : sign == '*');
}

void tar_add_script(struct buf *tar, const char *script)
{
    AUTO(memory_release) char *copy = xstrdup(script);

    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        if (*word)
            add_word(tar, word);
}

void tar_end(struct buf *tar)
{
    static const char mark[2 * BLOCK_BYTES];

    buf_append(tar, mark, sizeof mark);
}

struct buf tar_of(const char *script)
{
    struct buf tar = { 0 };

    tar_add_script(&tar, script);
    tar_end(&tar);
    return tar;
}

static size_t gzip(uint8_t *to, size_t room, const struct buf *from)
{
    z_stream stream = { .next_in = buf_data(from),
                        .avail_in = (uInt)from->length,
                        .next_out = to,
                        .avail_out = (uInt)room };

    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return stream.total_out;
}

void pack(struct buf *bytes, enum packing packing)
{
    if (packing == PACK_PLAIN)
        return;

    struct buf packed = { 0 };
    size_t room = 2 * bytes->length;
    uint8_t *to = buf_reserve(&packed, room);
    buf_commit(&packed, packing == PACK_GZIP
                            ? gzip(to, room, bytes)
                            : ZSTD_compress(to, room, buf_data(bytes), bytes->length, 1));
    buf_release(bytes);
    *bytes = packed;
}

int fd_of(const struct buf *bytes)
{
    int fd = memfd_create("archive", MFD_CLOEXEC);

    assert_int_equal(pwrite(fd, buf_data(bytes), bytes->length, 0), bytes->length);
    return fd;
}

static void describe_folder(const char *path, size_t root_length, struct buf *out);

/* NOLINTBEGIN(misc-no-recursion): as deep as the test's own folders. */

static void describe(const char *path, size_t root_length, struct buf *out)
{
    char target[PATH_MAX] = "";
    struct stat status;
    struct error err;

    assert_int_equal(lstat(path, &status), 0);
    buf_append_text(out, out->length ? " " : "");
    if (!S_ISLNK(status.st_mode) &&
        (status.st_mode & 07777) != (S_ISDIR(status.st_mode) ? 0755 : 0644))
        buf_printf(out, "%o:", status.st_mode & 07777);
    buf_append_text(out, path + root_length + 1);
    if (S_ISDIR(status.st_mode)) {
        buf_append_text(out, "/");
        describe_folder(path, root_length, out);
    } else if (readlink(path, target, sizeof target - 1) >= 0) {
        buf_printf(out, ">%s", target);
    } else if (!S_ISREG(status.st_mode)) {
        buf_append_text(out, "!");
    } else if (status.st_blocks * 512 < status.st_size / 2) {
        buf_printf(out, "*%lld", (long long)status.st_size);
    } else if (status.st_size) {
        buf_append_text(out, "=");
        assert_ok(fs_read(path, 1 << 20, out, &err));
    }
}

static void describe_folder(const char *path, size_t root_length, struct buf *out)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);

    assert_true(count >= 0);
    for (int i = 0; i < count; i++) {
        AUTO(memory_release) struct dirent *entry = entries[i];
        AUTO(memory_release) char *inner = xasprintf("%s/%s", path, entry->d_name);

        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            describe(inner, root_length, out);
    }
    free(entries);
}

/* NOLINTEND(misc-no-recursion) */

char *script_of(const char *folder)
{
    AUTO(buf_release) struct buf script = { 0 };

    describe_folder(folder, strlen(folder), &script);
    return xstrdup(buf_text(&script));
}
