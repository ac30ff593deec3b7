/*
 * The rows of a table with their keys, in the form in which keys are compared: each key cell
 * trimmed and in NFC, with a NUL between cells. No cell holds a NUL, so boundaries count, and the
 * order of the bytes is the order of the cells. This form is part of the wire format.
 */
#pragma once

#include "modules/engines/psi/order.h"
#include "runtime/csv/reader.h"

/* The SHA-256 of a key. Anyone can test a guess against it, so it never leaves the process. */
struct key_digest {
    uint8_t bytes[32];
};

/* Valid until the next row is read. */
struct keyed_row {
    struct csv_row row;
    const uint8_t *key;
    size_t key_length; /* 0 if a key cell is blank; the row then has no key and no digest */
    struct key_digest digest;
};

struct key_reader;

/* Borrows `fd` and `order`. A key column that the table lacks gives ERROR_NOT_FOUND. */
int key_reader_open(int fd, const struct psi_order *order, struct key_reader **out,
                    struct error *err);
void key_reader_free(struct key_reader *reader);
DEFINE_RELEASE(key_reader)

/* Returns 1 and the next row, or 0 at the end. Fails there if the file changed since the open. */
int key_reader_next(struct key_reader *reader, struct keyed_row *out, struct error *err);
/* Goes back to the first row. */
int key_reader_rewind(struct key_reader *reader, struct error *err);

const struct csv_row *key_reader_header(const struct key_reader *reader);
/* The share of the file that is read, from 0 to 1. */
double key_reader_progress(const struct key_reader *reader);
