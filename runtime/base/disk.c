#include "runtime/base/disk.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

static const struct disk_room unlimited = { INT64_MAX, INT64_MAX };

/* A file system that has no limit gives a total of 0. */
static struct disk_room room_from(const struct statvfs *disk)
{
    struct disk_room room = unlimited;

    if (disk->f_blocks > 0 && disk->f_frsize > 0 && disk->f_bavail < INT64_MAX / disk->f_frsize)
        room.bytes = (int64_t)(disk->f_bavail * disk->f_frsize);
    if (disk->f_files > 0 && disk->f_favail < INT64_MAX)
        room.inodes = (int64_t)disk->f_favail;
    return room;
}

struct disk_room disk_room_at(const char *path)
{
    struct statvfs disk;

    return statvfs(path, &disk) < 0 ? unlimited : room_from(&disk);
}

struct disk_room disk_room_of(int fd)
{
    struct statvfs disk;
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || fstatvfs(fd, &disk) < 0)
        return unlimited;
    return room_from(&disk);
}

bool disk_is_full(struct disk_room room)
{
    return room.bytes < DISK_SPARE_BYTES || room.inodes < DISK_SPARE_INODES;
}

int disk_check(struct disk_room room, const char *who, int64_t bytes, struct error *err)
{
    if (room.inodes < DISK_SPARE_INODES)
        return error_set(err, ERROR_DISK_FULL,
                         "the disk is full: %s needs %d inodes to spare, but only %d are free", who,
                         DISK_SPARE_INODES, (int)room.inodes);
    if (room.bytes - DISK_SPARE_BYTES >= bytes)
        return 0;
    return error_set(
        err, ERROR_DISK_FULL, "the disk is %s: %s needs %s%s%s to spare, but only %s is free",
        disk_is_full(room) ? "full" : "too full", who, bytes ? size_format(bytes).text : "",
        bytes ? " with " : "", size_format(DISK_SPARE_BYTES).text, size_format(room.bytes).text);
}

struct size_text size_format(int64_t bytes)
{
    static const char *const units[] = { "KiB", "MiB", "GiB", "TiB" };
    struct size_text out;
    double amount = (double)bytes / 1024;
    size_t unit = 0;

    for (; amount >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        amount /= 1024;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRId64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.1f %s", amount, units[unit]);
    return out;
}
