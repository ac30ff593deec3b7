#include "modules/backup/tar_writer.h"

#include <assert.h>
#include <string.h>
#include <sys/stat.h>
#include <tar.h>

#include "runtime/base/clock.h"
#include "runtime/base/fs.h"

#define COPY_STEP_BYTES (256 * 1024)

struct header {
    char name[TAR_NAME_MAX_BYTES], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type;
    char link[100], magic[TMAGLEN], version[TVERSLEN], user[32], group[32], major[8], minor[8];
    char prefix[155], padding[12];
};
static_assert(sizeof(struct header) == TAR_BLOCK_BYTES, "a header is one block");

static const char zeros[TAR_END_BYTES];

static size_t padding_of(int64_t size)
{
    return (size_t)(-(uint64_t)size % TAR_BLOCK_BYTES);
}

int64_t tar_entry_bytes(int64_t size)
{
    return TAR_BLOCK_BYTES + size + (int64_t)padding_of(size);
}

static int put(struct tar_writer *writer, const void *bytes, size_t length, struct error *err)
{
    if (writer->is_interrupted && writer->is_interrupted())
        return error_set(err, ERROR_FAILED, "interrupted");
    if (fd_write_all(writer->fd, bytes, length) < 0)
        return error_errno(err, "write %s", writer->name);
    writer->bytes += (int64_t)length;
    return 0;
}

/* Octal and a NUL; what is too large for that, as a size of 8 GiB is, in GNU's base 256. */
static void set_number(char *field, size_t width, uint64_t value)
{
    if (value >> 3 * (width - 1) == 0) {
        for (size_t i = width - 1; i-- > 0; value >>= 3)
            field[i] = (char)('0' + (value & 7));
        return;
    }
    field[0] = (char)0x80;
    for (size_t i = width; --i > 0; value >>= 8)
        field[i] = (char)(value & 0xff);
}

static int put_header(struct tar_writer *writer, const char *path, mode_t mode, int64_t size,
                      struct error *err)
{
    struct header header = {
        .checksum = "        ", .type = REGTYPE, .magic = TMAGIC, .version = TVERSION
    };
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t name_length = strlen(name), prefix_length = slash ? (size_t)(slash - path) : 0;
    unsigned sum = 0;

    assert(name_length <= TAR_NAME_MAX_BYTES && prefix_length <= TAR_NAME_MAX_BYTES);
    memcpy(header.name, name, name_length);
    memcpy(header.prefix, path, prefix_length);
    set_number(header.mode, sizeof header.mode, mode & 0777);
    set_number(header.uid, sizeof header.uid, 0);
    set_number(header.gid, sizeof header.gid, 0);
    set_number(header.size, sizeof header.size, (uint64_t)size);
    set_number(header.mtime, sizeof header.mtime, (uint64_t)(writer->now_ms / SECOND_MS));
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    memset(header.checksum, 0, sizeof header.checksum);
    set_number(header.checksum, sizeof header.checksum, sum);
    return put(writer, &header, sizeof header, err);
}

int tar_write_bytes(struct tar_writer *writer, const char *path, const struct buf *bytes,
                    struct error *err)
{
    if (put_header(writer, path, 0600, (int64_t)bytes->length, err) < 0 ||
        put(writer, buf_data(bytes), bytes->length, err) < 0)
        return -1;
    return put(writer, zeros, padding_of((int64_t)bytes->length), err);
}

int tar_write_file(struct tar_writer *writer, const char *path, int fd, struct digest *out,
                   struct error *err)
{
    AUTO(digest_release) EVP_MD_CTX *digest = digest_begin();
    AUTO(buf_wipe) struct buf step = { 0 };
    struct stat status;

    if (fstat(fd, &status) < 0)
        return error_errno(err, "read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_FAILED, "%s is not a regular file", path);
    if (put_header(writer, path, status.st_mode, status.st_size, err) < 0)
        return -1;
    for (off_t done = 0; done < status.st_size;) {
        size_t wanted = (size_t)MIN(status.st_size - done, COPY_STEP_BYTES);
        uint8_t *bytes = buf_reserve(&step, wanted);
        ssize_t count = TEMP_FAILURE_RETRY(pread(fd, bytes, wanted, done));

        if (count < 0)
            return error_errno(err, "read %s", path);
        if (count == 0)
            return error_set(err, ERROR_FAILED, "%s shrank while it was read", path);
        digest_add(digest, bytes, (size_t)count);
        if (put(writer, bytes, (size_t)count, err) < 0)
            return -1;
        done += count;
    }
    *out = digest_end(digest);
    return put(writer, zeros, padding_of(status.st_size), err);
}

int tar_write_end(struct tar_writer *writer, struct error *err)
{
    return put(writer, zeros, sizeof zeros, err);
}
