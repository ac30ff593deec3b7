#include "modules/unpack/quota.h"

#include <sys/statvfs.h>

#include "runtime/base/disk.h"
#include "runtime/base/quantity.h"

#define CHECK_STEP_BYTES (1 << 20)
#define RESERVE_INODES 1024

static int check_room(int fd, int64_t bytes, struct error *err)
{
    struct statvfs disk;

    if (fstatvfs(fd, &disk) < 0)
        return error_errno(err, "measure the disk");

    uint64_t reserve = MIN(disk.f_blocks * disk.f_frsize / 20, (uint64_t)QUOTA_RESERVE_MAX_BYTES);
    uint64_t room = disk.f_bavail * disk.f_frsize;
    if (disk.f_blocks && room < reserve + (uint64_t)bytes)
        return error_set(err, ERROR_LIMIT,
                         "the node's disk is too full: the next step needs %s with %s to spare, "
                         "but only %s is free",
                         size_format(bytes).text, size_format((int64_t)reserve).text,
                         size_format((int64_t)room).text);
    if (disk.f_files && disk.f_favail < RESERVE_INODES)
        return error_set(err, ERROR_LIMIT, "the node's disk is too full: it is out of inodes");
    return 0;
}

int quota_charge(struct quota *quota, int64_t bytes, struct error *err)
{
    if (bytes < 0 || bytes > quota->max_bytes - quota->used_bytes)
        return error_set(err, ERROR_LIMIT,
                         "%s more than %s; the setting image.maxSizeMB raises that limit",
                         quota->what, quantity_format_bytes(quota->max_bytes).text);
    quota->used_bytes += bytes;
    if (quota->disk_fd < 0 || quota->used_bytes <= quota->checked_bytes)
        return 0;
    quota->checked_bytes = quota->used_bytes + CHECK_STEP_BYTES;
    return check_room(quota->disk_fd, bytes + CHECK_STEP_BYTES, err);
}
