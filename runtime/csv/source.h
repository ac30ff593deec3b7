/* A file as chunks of valid UTF-8 without NUL, whatever encoding it came in. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "runtime/base/error.h"

#define CSV_CHUNK_BYTES 65536

enum csv_encoding {
    CSV_UTF8,
    CSV_UTF16LE,
    CSV_UTF16BE,
};

struct csv_source {
    int fd;
    off_t offset; /* of the first byte that is not yet decoded */
    enum csv_encoding encoding;
    uint8_t raw[CSV_CHUNK_BYTES];
    uint8_t converted[CSV_CHUNK_BYTES / 2 * 3];
};

/* Borrows `fd` and never moves its offset. Refuses a file that is plainly not text. */
int csv_source_open(struct csv_source *source, int fd, struct error *err);
/*
 * Points `*text` at the next chunk and returns its length, or 0 at the end of the file. It fails
 * only after it has given all the text before the fault, so that the caller knows the line.
 */
ssize_t csv_source_next(struct csv_source *source, const uint8_t **text, struct error *err);

const char *csv_encoding_name(enum csv_encoding encoding);
