/* The receiver's matched rows, held as CSV until they are sorted and written. */
#pragma once

#include "modules/engines/psi/big_array.h"
#include "modules/engines/psi/key_reader.h"

/* Start with PSI_RESULT_INIT. */
struct psi_result {
    struct big_array rows; /* its count may be read directly */
    struct big_array text;
    struct buf scratch;
    size_t line_bytes; /* of all the rows */
};

struct psi_result_row {
    size_t offset; /* in `text`, of the key; the row's line follows it */
    size_t key_length, line_length;
};

#define PSI_RESULT_INIT \
    ((struct psi_result){ BIG_ARRAY_OF(struct psi_result_row), BIG_ARRAY_OF(char) })
void psi_result_release(struct psi_result *result);

int psi_result_add(struct psi_result *result, const struct keyed_row *row, struct error *err);
/* The header, then the rows by the bytes of their keys. Equal keys stay in the order of adding. */
int psi_result_write(struct psi_result *result, const struct csv_row *header, int fd,
                     struct error *err);
