/* Counts the bytes that an archive grows to, against a limit and against the room on the disk. */
#pragma once

#include <stdint.h>

#include "runtime/base/error.h"

/* Left free for the store and the logs: a twentieth of the disk, up to this. */
#define QUOTA_RESERVE_MAX_BYTES (INT64_C(1) << 30)

struct quota {
    const char *what; /* the subject of "... more than 64Gi" */
    int64_t max_bytes, used_bytes;
    int disk_fd; /* anything on the disk that is to hold them; -1 if they are not stored */
    int64_t checked_bytes;
};

/* Call it before storing the bytes. Fails with ERROR_LIMIT. */
int quota_charge(struct quota *quota, int64_t bytes, struct error *err);
