/* The room on a file system. Each question is one system call, so the loop may ask it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/base/error.h"

/* A disk with less than this is full. */
#define DISK_SPARE_BYTES (INT64_C(1) << 20)
#define DISK_SPARE_INODES 16

/* What an ordinary user may still take; INT64_MAX where there is no limit, or no telling. */
struct disk_room {
    int64_t bytes, inodes;
};
struct disk_room disk_room_at(const char *path);
/* Of the disk that holds a regular file. Anything else has no limit. */
struct disk_room disk_room_of(int fd);

bool disk_is_full(struct disk_room room);
/*
 * Fails with ERROR_DISK_FULL, and both figures, unless `bytes` more would leave the disk short of
 * full. `who` is the subject of "... needs 3.0 MiB".
 */
int disk_check(struct disk_room room, const char *who, int64_t bytes, struct error *err);

struct size_text {
    char text[32];
};
/* For people: "312 B", "1.5 GiB". */
struct size_text size_format(int64_t bytes);
